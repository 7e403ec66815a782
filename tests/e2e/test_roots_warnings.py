"""The root certificates decide who gets a real key, so boot says when they cannot be relied on."""

import pytest

HOST = "api.example.com"
KEY = {"API_KEY": "a-real-value"}


@pytest.fixture
def manifest(box):
    def write(**sandbox):
        box.manifest("filesystem:write:/workspace", f"network:host:{HOST}", sandbox=sandbox)

    return write


def test_roots_that_the_app_could_rewrite(box, manifest):
    def warns(path):
        return (
            f"could replace {path}" in box.run("true", env=KEY | {"SSL_CERT_FILE": path}).ok().err
        )

    box.mkdir("/workspace", mode=0o777)
    inside, outside = (box.write(f"/{top}/roots.pem", "", 0o666) for top in ("workspace", "srv"))
    manifest(credentials={"API_KEY": [HOST]})
    assert warns(inside) and not warns(outside)
    manifest()
    assert not warns(inside)


def test_no_roots_at_all(box, manifest, tmp_path):
    def warns():
        return "no root certificates" in box.run("true", env=KEY).ok().err

    manifest(credentials={"API_KEY": [HOST]})
    assert not warns()
    box.binds.append(f"{tmp_path}:/etc/ssl:ro")
    assert warns()
    manifest()
    assert not warns()
