"""Under a real memory limit, downloads that one app does not read get nobody killed."""

import json

from engine import ON_DOCKER, folder_of

from harness import REPO
from harness.mocks import Authority, Origin, Reply

pytestmark = ON_DOCKER

HOST = "model.example.com"

# It poses as Node, since an app of BERTH_APPS can only run a runtime.
APP = f"""#!/usr/bin/python3
import http.client, os, resource, ssl, threading, time

context, held = ssl.create_default_context(), []

def ask(path):
    connection = http.client.HTTPSConnection("127.0.0.1", 8090, context=context)
    connection.set_tunnel("{HOST}")
    held.append(connection)
    connection.request("GET", path)
    return connection

if os.environ["BERTH_APP_NAME"] == "noisy":
    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
    threading.stack_size(1 << 18)
    for _ in range(1200):
        threading.Thread(target=ask, args=["/endless"]).start()
    print("noisy has asked", flush=True)
    time.sleep(600)
while True:
    print("quiet was", ask("/").getresponse().read().decode(), flush=True)
    held.pop().close()
    time.sleep(0.1)
"""


def respond(request):
    return Reply(iter(lambda: bytes(1 << 16), None) if request.target == "/endless" else "served")


def test_unread_downloads_kill_nobody_and_the_sibling_is_served(engine, other, tmp_path):
    authority, folder = Authority(tmp_path / "authority"), folder_of(tmp_path / "app", 0)
    origin = Origin(other.bind(443, "0.0.0.0"), respond, authority.server(HOST))
    (folder / "roots.pem").write_bytes(authority.certificate.read_bytes())
    (folder / "node").write_text(APP)
    (folder / "node").chmod(0o755)
    manifest = {"version": "1.0.0", "runtime": "node"}
    manifest["capabilities"] = [f"network:host:{HOST}", other.grant]
    manifest["sandbox"] = {"rules": [{"effect": "deny", "request": "DELETE *"}]}
    apps = [{"name": name, "workingDir": f"/app/{name}"} for name in ("noisy", "quiet")]
    for name in ("noisy", "quiet"):
        (folder_of(folder / name, 0) / "berth.yml").write_text(
            json.dumps(manifest | {"name": name})
        )

    flags = ["--memory=256m", "--memory-swap=256m", "--ulimit=nofile=16384", f"-v{folder}:/app"]
    flags += [
        f"-v{folder}/node:/usr/local/bin/node:ro",
        f"-v{REPO}/build/agent-init:/agent-init:ro",
    ]
    flags += [f"-eBERTH_APPS={json.dumps(apps)}", "-eSSL_CERT_FILE=/app/roots.pem"]
    running = engine.start(*flags, engine.base, "/agent-init", network=other.beside)
    running.until(
        lambda: "noisy has asked" in running.out and running.events("budget_spent"), "the limit"
    )
    served = running.out.count("quiet was served")
    running.until(lambda: running.out.count("quiet was served") > served + 40, "quiet's requests")
    assert not running.inspect()["State"]["OOMKilled"] and running.events("app_exited") == []
    assert {each["app"] for each in running.events("budget_spent")} == {"noisy"}
    # How many fit depends on how far the kernel had grown their buffers, which can be 10 MiB each.
    assert 3 <= sum(each.target == "/endless" for each in origin.requests) < 1200
