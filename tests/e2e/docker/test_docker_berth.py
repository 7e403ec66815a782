"""docker/berth, on a stand-in with the layout of Berth's images and its real Python SDK."""

import json
import os
import shutil

import pytest
from engine import ON_DOCKER, docker

from harness import REPO, sdk_environment

pytestmark = ON_DOCKER

NO_FS = "--env=BERTH_NO_SEMANTIC_FS=1"
FEWEST = [
    "--cap-drop=ALL",
    *(f"--cap-add={name}" for name in ("SETUID", "SETGID", "CHOWN", "KILL")),
]

DOCKERFILE = """\
ARG BASE
FROM $BASE
COPY root /
RUN chmod -R a+rX /app /opt && chmod 755 /usr/local/bin/* && mkdir /context
WORKDIR /app
ENV BERTH_REQUIRE_ENFORCEMENT=1 DISPLAY=:99
ENTRYPOINT ["/sbin/tini", "--", "/usr/local/bin/entrypoint.sh"]
CMD ["node", "node_modules/@berth/sdk/dist/runtime.js"]
"""

PYTHON_APP = """
import json, os, socket
from berth_sdk import define_app

def call(request):
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(f"/run/berth/{request['folder']}/rpc.sock")
        peer.sendall(b'{"id": "1", "export": "name", "input": {}}\\n')
        return json.loads(peer.makefile().readline())["result"]

def setup(app):
    app.export("call", call)
    app.export("name", lambda request: os.environ["BERTH_APP_NAME"])

app = define_app(setup)
"""

SEMANTIC_FS = """#!/usr/bin/python3
import ctypes, signal
assert ctypes.CDLL(None).mount(b"fs", b"/context", b"tmpfs", 0, None) == 0
signal.pause()
"""

MESH = """#!/usr/bin/python3
import json, os, signal, socket
policy = json.load(open(os.environ["BERTH_CAPABILITY_POLICY"]))
print("mesh peers:", *policy["meshPeers"], flush=True)
server = socket.create_server("/tmp/berth-mesh.sock", family=socket.AF_UNIX)
signal.pause()
"""

PEERS = {"store": [], "friend": ["app:invoke:store"], "stranger": []}
APPS = PEERS | {"meshed": ["network:peer:lab-*"]}


def manifest(name, capabilities, **keys):
    return json.dumps({"name": name, "version": "1.0.0", "capabilities": capabilities} | keys)


def several(*names):
    apps = [{"name": name, "workingDir": f"/app/apps/{name}"} for name in names]
    return f"--env=BERTH_APPS={json.dumps(apps)}"


@pytest.fixture(scope="module")
def moved(session_engine, binary, tmp_path_factory):
    files = {
        "app/berth.yml": manifest("notes", ["filesystem:write:/context"]),
        "app/.berth/capability-policy.json": "left by an earlier boot",
        "app/dist/index.js": "",
        "app/node_modules/@berth/sdk/dist/runtime.js": "echo runtime ran; touch /context/note",
        "usr/local/bin/node": '#!/bin/sh\n. "./$1"\n',
        "usr/local/bin/agent-init": "#!/bin/sh\nexit 99\n",
        "usr/local/bin/entrypoint.sh": "#!/bin/sh\nexit 99\n",
        "usr/local/bin/mesh-daemon": MESH,
        "usr/local/bin/semantic-fs-daemon": SEMANTIC_FS,
    }
    exports = [{"name": "call"}, {"name": "name"}]
    for name, grants in APPS.items():
        files[f"app/apps/{name}/berth.yml"] = manifest(name, grants, exports=exports)
        files[f"app/apps/{name}/src/app.py"] = PYTHON_APP
    folder = tmp_path_factory.mktemp("berth")
    for name, text in files.items():
        (folder / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "root" / name).write_text(text)
    [packages] = sdk_environment("sdk-newest").glob("lib/python3*/site-packages")
    unwanted = shutil.ignore_patterns("pip", "setuptools", "pkg_resources")
    shutil.copytree(packages, folder / "root/opt/berth/sdk-python", ignore=unwanted)
    (folder / "Dockerfile").write_text(DOCKERFILE)
    original, name = (
        session_engine.build(folder, BASE=session_engine.base),
        session_engine.new_name(),
    )

    flags = [f"--build-arg=BERTH_IMAGE={original}", f"--build-arg=AGENT_INIT={binary}"]
    flags += ["--force-rm", "--network=none", "--tag", name]
    docker("build", *flags, "--file", REPO / "docker/berth/Dockerfile", REPO / "docker")
    return name


def test_the_image_boots_its_node_app_as_berth_would(engine, moved):
    result = engine.run(NO_FS, moved)
    assert result.out == "runtime ran\n"
    assert "wrote /app/.berth/capability-policy.json: writePaths=" in result.err
    assert "started the service" not in result.err


def test_semantic_fs_is_mounted_before_the_app_is_confined(engine, moved):
    if not os.path.exists("/dev/fuse"):
        pytest.skip("needs /dev/fuse")
    engine.run(moved).refused("--device /dev/fuse", "BERTH_NO_SEMANTIC_FS=1")
    rights = ["--device=/dev/fuse", "--cap-add=SYS_ADMIN", "--security-opt=apparmor=unconfined"]
    assert "started the service semantic-fs" in engine.run(*rights, moved).ok().err


def test_a_sidecar_that_never_mounts_is_waited_for_and_reported(engine, moved):
    result = engine.run("--env=BERTH_SEMANTIC_FS_EXTERNAL=1", moved, "true").ok()
    assert "no sidecar has mounted /context" in result.err
    assert "started the service semantic-fs" not in result.err


def test_the_mesh_daemon_gets_the_policy_of_the_app_that_calls_for_it(engine, moved):
    running = engine.detach(NO_FS, several("store", "meshed"), moved).wait_until_ready(times=2)
    assert "mesh peers: lab-*\n" in running.logs()
    running.ask("--status").ok()


def test_apps_call_each_other_on_the_engines_own_file_system(engine, moved):
    """/run is no tmpfs here, and fuse-overlayfs, for one, ignores set-gid."""
    running = engine.detach(NO_FS, several(*PEERS), *FEWEST, moved)
    for boot in 1, 2:  # berth dev restarts the same container.
        running.wait_until_ready(times=3 * boot)
        assert running.rpc("friend", "call", folder="store/peers/friend").get("result") == "store"
        for caller, folder in ("stranger", "store/peers/friend"), ("friend", "store"):
            assert "[Errno 13]" in running.rpc(caller, "call", folder=folder)["error"]
        if boot == 1:
            docker("restart", running.name)
