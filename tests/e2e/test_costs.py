"""Work that must stay in proportion to its job. System calls and memory are counted, not time."""

import json
import re

import pytest

from harness import SANITIZED, needs_abi

release_only = pytest.mark.skipif(SANITIZED, reason="the sanitizers have costs of their own")

DIG = """python3 -Sc '
import os, sys
os.chdir(sys.argv[1])
for name in range(3):
    os.makedirs(f".removing.{name}/taken")
for _ in range(int(sys.argv[2])):
    os.mkdir("d"), os.symlink("/srv", "link"), os.chmod(".", 0o500), os.chdir("d")
'"""


def calls(box, name, *command, prefix=""):
    """How often agent-init's first process makes this call."""
    script = f'{prefix}\nstrace -o /trace -e trace={name} agent-init "$@" >/dev/null'
    box.plain("sh", "-ec", script, "sh", *command).ok()
    return box.read("/trace").count(f"{name}(")


def test_a_deep_folder_among_the_peers_does_not_stop_the_next_boot(box):
    box.manifest()
    kept = box.write("/srv/kept", "")
    box.sh(f"{DIG} /run/berth/app/peers 3000").ok()
    box.plain("sh", "-c", "ulimit -n 32; exec agent-init true").ok()
    assert list(box.path("/run/berth/app/peers").iterdir()) == [] and box.path(kept).exists()


@pytest.mark.parametrize("user", [0, 1000])
def test_a_deep_scratch_folder_is_removed(box, user):
    command = ("agent-init", "--containment", "read-only", "sh", "-c", f"{DIG} $TMPDIR 3000")
    box.plain("sh", "-c", 'ulimit -n 32; "$@"', "sh", *command, user=user).ok()
    assert list(box.path("/tmp").iterdir()) == []


@release_only
def test_json_of_output_that_is_all_escapes_takes_little_more_memory_than_the_output(box):
    size = 17_000_000
    script = f"head -c {size} /dev/zero; head -c {size} /dev/zero >&2"
    command = f"agent-init --containment read-only --json --max-output {size} sh -c '{script}'"
    measure = f"""if True:
        import os, resource
        os.system({command + " | wc -c"!r})
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)
    """
    printed, peak = map(int, box.plain("python3", "-Sc", measure).ok().out.split())
    assert printed > 2 * size * len(json.dumps("\0")[1:-1]) and peak < 2 * size + (16 << 20)


@release_only
def test_a_folder_of_hard_links_is_listed_a_fixed_number_of_times_to_be_hidden(box):
    box.manifest()
    for number in range(2000):
        first = box.path(box.write(f"/srv/store/{number}", ""))
        first.with_suffix(".lock").hardlink_to(first)
    assert 0 < calls(box, "getdents64", "--hide", "/srv/store", "true") < 500
    box.path("/srv/outside").hardlink_to(box.path("/srv/store/1234"))
    box.run("--hide", "/srv/store", "true").refused("/srv/store/1234", "another hard link")


@release_only
@needs_abi(4)
def test_a_contained_command_pays_nothing_for_the_machines_other_processes(box):
    command = ("--containment", "read-only", "--allow", "network:host:a.test", "sleep", "0.1")
    crowd = "for n in $(seq 300); do sleep 600 >/dev/null 2>&1 & done"
    assert calls(box, "openat", *command, prefix=crowd) < calls(box, "openat", *command) + 50


@release_only
def test_many_secrets_are_loaded_in_order_and_the_last_of_a_name_wins(box):
    box.manifest()
    lines = [f"V{number}=a" for number in range(50_000)] + ["V7=b", "KEPT=c"]
    path = box.write("/etc/secrets.env", "\n".join(lines), mode=0o600)

    # Each of them compared with each took over 20 s. The limit is on processor time.
    script = "ulimit -t 2; exec agent-init env"
    out = box.plain("sh", "-c", script, env={"BERTH_SECRETS_FILE": path, "KEPT": "x"}).ok().out
    assert re.findall(r"^(?:V\d+|KEPT)=.*", out, re.MULTILINE) == lines[:7] + lines[8:]


def test_the_checker_warns_of_exactly_the_names_whose_sockets_cannot_be_bound(box):
    def warns():
        return "socket" in box.run("--check-policy", "--json").ok().out

    def binds(path):
        code = f"""if True:
            import os, socket
            os.makedirs(os.path.dirname({path!r}), exist_ok=True)
            socket.socket(socket.AF_UNIX).bind({path!r})
        """
        return box.plain("python3", "-Sc", code).code == 0

    for name, fits in ("a" * 87, True), ("a" * 88, False):
        box.manifest(name=name)
        assert (not warns(), binds(f"/run/berth/{name}/rpc.sock")) == (fits, fits)
    for target, fits in ("b" * 77, True), ("b" * 78, False):
        box.manifest(f"app:invoke:{target}")
        assert (not warns(), binds(f"/run/berth/{target}/peers/app/rpc.sock")) == (fits, fits)


def test_a_secret_that_loses_its_quotes_is_warned_of_without_its_text(box):
    box.manifest()
    path = box.write("/etc/secrets.env", 'A=1\nK={"hunter2":"b"}\n', mode=0o600)
    result = box.run("true", env={"BERTH_SECRETS_FILE": path}).ok()
    assert f"{path}:2: as in a shell" in result.err and "hunter2" not in result.err
