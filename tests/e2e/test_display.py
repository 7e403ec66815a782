"""docker/services.yml, with the real Xvfb and x11vnc."""

import json
import shutil

import pytest
import yaml

from harness import REPO, at_abi, eventually
from harness.apps import shell_app

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("x11vnc")), reason="needs Xvfb and x11vnc"
)

FILE = "/etc/agent-init/services.yml"

# The X handshake. Prints whether the server lets us in, by its path and by its abstract name.
CONNECT = r"""
import socket
for address in "/tmp/.X11-unix/X99", "\0/tmp/.X11-unix/X99":
    try:
        display = socket.socket(socket.AF_UNIX)
        display.connect(address)
        display.send(b"l\0\x0b" + bytes(9))
        print(display.recv(1) == b"\1", end=" ")
    except OSError:
        print(False, end=" ")
"""

# Logs in to VNC, whose key is the password with each byte's bits reversed. Prints the size.
LOG_IN = r"""
import socket, struct, subprocess, sys
vnc = socket.create_connection(("127.0.0.1", 5900)).makefile("rwb", 0)
vnc.read(12), vnc.write(b"RFB 003.003\n")
assert vnc.read(4) == b"\0\0\0\2", "no password is asked for"
key = bytes(int(f"{byte:08b}"[::-1], 2) for byte in sys.argv[1].encode().ljust(8, b"\0")[:8])
des = ["openssl", "enc", "-des-ede", "-nopad", "-K", key.hex() * 2]
vnc.write(subprocess.check_output(des, input=vnc.read(16)))
if vnc.read(4) == bytes(4):
    vnc.write(b"\1")
    print(*struct.unpack(">HH", vnc.read(4)))
"""


@pytest.fixture(autouse=True)
def services(box):
    """Without noVNC, which is a large download."""
    entries = yaml.safe_load((REPO / "docker/services.yml").read_text())["services"]
    box.write(FILE, json.dumps({"services": [each for each in entries if each["name"] != "novnc"]}))


def log_in(running, password):
    return running.exec("python3", "-Sc", LOG_IN, password).ok().out


def test_only_the_browser_app_reaches_the_display_and_vnc_asks_for_the_password(box):
    shell_app(box, "other", "echo up >&2; exec sleep 600")
    shell_app(box, "browser", "exec sleep 600", "browser:screenshot:*")
    for abi, password in (9, "s3cr3t-1"), (2, ""):  # The second boot finds the first one's files.
        running = box.start(env=at_abi(abi) | {"BERTH_VNC_PASSWORD": password}).wait_for("up\n")
        for app, expected in ("browser", "True False "), ("other", "False False "):
            assert running.ask("--exec", "--app", app, "python3", "-Sc", CONNECT).out == expected
        password = password or box.read("/run/berth/vnc.d/password").strip()
        assert log_in(running, password) == "1280 800\n" and log_in(running, "wrong") == ""
        assert password not in running.err + running.exec("ps", "axww").out
        assert running.status()["healthy"]
        running.close()


def test_the_display_comes_back_after_a_crash(box):
    box.manifest("browser:screenshot:*")
    running = box.idle(env={"BERTH_VNC_PASSWORD": "s3cr3t-1"})
    [xvfb] = [each for each in running.status()["services"] if each["name"] == "xvfb"]
    running.exec("kill", "-KILL", xvfb["pid"]).ok()
    running.wait_for("x11vnc exited")
    eventually(lambda: running.exec("python3", "-Sc", LOG_IN, "s3cr3t-1").out == "1280 800\n")
    assert running.ask("--exec", "python3", "-Sc", CONNECT).out == "True False "
    assert running.exec("python3", "-Sc", CONNECT, user=10001).out == "False False "


def test_the_shipped_file_starts_nothing_in_test_mode_or_without_a_browser(box):
    box.write(FILE, (REPO / "docker/services.yml").read_bytes())
    for capabilities, mode in (["browser:screenshot:*"], 1), ([], 0):
        box.manifest(*capabilities)
        assert "service" not in box.run("true", env={"BERTH_TEST_MODE": mode}).ok().err
