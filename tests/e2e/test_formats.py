"""Format versions, and keys that are missing or unknown, in what agent-init hands to itself."""

import ctypes
import json
import os
import socket
import struct
from pathlib import Path

import pytest

from harness import eventually
from harness.broker import API, GRANT, OTHER
from harness.bus import Bus
from harness.checker import POLICY

MINIMAL = {"appName": "app", "declaredCapabilities": [], "writePaths": []}
WHY = ("--why", "filesystem:write:/workspace/a")
NOTE_CONFIGURE, NOTE_SIZE = 7, 16 + 2048
PIDFD_GETFD = 438


@pytest.mark.parametrize("has_manifest", [False, True])
def test_boot_names_a_key_of_the_policy_file_that_nothing_reads(box, has_manifest):
    if has_manifest:
        box.manifest()
    box.write(f"/app/{POLICY}", json.dumps(MINIMAL | {"formatVersion": 1, "cgroupLimits": {}}))
    assert "unknown key" not in box.run("true").ok().err
    box.write(f"/app/{POLICY}", json.dumps(MINIMAL | {"denyPaths": ["/etc"]}))
    assert 'unknown key "denyPaths"' in box.run("true").ok().err


@pytest.mark.parametrize(("version", "words"), [(2, "reads up to 1"), (0, ""), ("1", "")])
def test_a_policy_file_of_another_format_does_not_run(box, version, words):
    box.write(f"/app/{POLICY}", json.dumps(MINIMAL | {"formatVersion": version}))
    assert box.sh("echo ran", "--best-effort").refused("formatVersion", words).out == ""


def test_a_boundary_with_no_version_is_read_and_a_newer_or_partial_one_is_not(box):
    box.manifest("filesystem:write:/workspace")
    boundary = box.sh('cat "$AGENT_INIT_BOUNDARY"').ok().json()
    box.manifest()

    def why(document):
        path = box.write("/boundary.json", json.dumps(document))
        return box.run(*WHY, env={"AGENT_INIT_BOUNDARY": path})

    why(boundary).ok()
    why(boundary | {"formatVersion": boundary.pop("formatVersion") + 1}).refused(
        "formatVersion", code=1
    )
    why(boundary).ok()
    for key in "policy", "grants", "hidden", "network", "guarded":
        why({k: v for k, v in boundary.items() if k != key}).refused(f"{key} is missing", code=1)


def test_a_boundary_that_counts_millicores_is_read(box):
    box.manifest()
    boundary = box.sh('cat "$AGENT_INIT_BOUNDARY"').ok().json()
    del boundary["policy"]["cpu"]
    boundary["policy"]["millicores"] = 1500
    path = box.write("/boundary.json", json.dumps(boundary))
    described = box.run("--describe", "--json", env={"AGENT_INIT_BOUNDARY": path}).ok().json()
    assert described["resources"]["cpu"]["limit"] == 1.5


class Helper:
    """Plays init to a running helper, with copies of init's own descriptors."""

    def __init__(self, running, name, own_key):
        self.running, self.name, self.pid = running, name, running.child(name)
        links = {int(e.name): os.readlink(e) for e in Path(f"/proc/{running.pid}/fd").iterdir()}
        files = [fd for fd, target in links.items() if "memfd:configuration" in target]
        configs = [json.loads(Path(f"/proc/{running.pid}/fd/{fd}").read_text()) for fd in files]
        [self.config] = [each for each in configs if own_key(each)]

        # The two ends of a socket pair are made together, and init keeps both.
        far_end = os.readlink(f"/proc/{self.pid}/fd/1")
        [far] = [fd for fd, target in links.items() if target == far_end]
        pidfd = os.pidfd_open(running.pid)
        copy = ctypes.CDLL(None).syscall(PIDFD_GETFD, pidfd, far - 1, 0)
        os.close(pidfd)
        if copy < 0:
            pytest.skip("needs pidfd_getfd")
        self.channel = socket.socket(fileno=copy)
        assert self.channel.type == socket.SOCK_SEQPACKET

    def configure(self, config):
        with open(os.memfd_create("configuration"), "w") as file:
            json.dump(config, file)
            file.flush()
            note = struct.pack("I", NOTE_CONFIGURE).ljust(NOTE_SIZE, b"\0")
            socket.send_fds(self.channel, [note], [file.fileno()])

    def refuses(self, config, key):
        self.configure(config)
        self.running.wait_for(f"{self.name} keeps its configuration: {key} ")


def test_a_running_broker_takes_a_new_configuration_whole_or_not_at_all(lab):
    lab.origin()
    lab.boot(GRANT)
    assert lab.get(f"http://{API}/").status == 200
    broker = Helper(lab.running, "egress-broker", lambda config: "canAsk" in config)
    changed = json.loads(json.dumps(broker.config).replace(API, OTHER))

    def statuses():
        return [lab.get(f"http://{host}/").status for host in (API, OTHER)]

    broker.refuses({k: v for k, v in changed.items() if k != "canAsk"}, "canAsk")
    broker.refuses(changed | {"formatVersion": 99}, "formatVersion")
    assert statuses() == [200, 403]
    broker.configure(changed)
    eventually(lambda: statuses() == [403, 200], "the new grant")
    assert lab.running.child("egress-broker") == broker.pid


def test_a_running_bus_judges_its_open_connections_by_a_new_configuration(box):
    box.manifest(sandbox={"rules": [{"effect": "deny", "publish": "first"}]})
    with Bus(box, box.idle()) as bus:
        client = bus.client(10000)
        client.publish("second")
        helper = Helper(bus.running, "context-bus", lambda config: "canAsk" not in config)
        changed = json.loads(json.dumps(helper.config).replace("first", "second"))
        helper.refuses({k: v for k, v in changed.items() if k != "quiet"}, "quiet")
        client.publish("second")
        helper.configure(changed)
        helper.refuses({}, "bootId")  # It takes them in order.
        client.publish("first")
        bus.running.ask("--exec", "agent-init", "--publish", "second", "1").refused(
            "denied", code=1
        )
        assert bus.running.child("context-bus") == helper.pid
