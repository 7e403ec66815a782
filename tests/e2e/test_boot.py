"""What a booted app finds: its identity, folders, variables and audit events."""

import stat

import pytest

from harness import ABI, at_abi


def variables(result):
    return dict(line.split("=", 1) for line in result.ok().out.splitlines())


def test_the_app_has_a_name_a_home_and_a_run_folder(box):
    box.manifest(name="notes")
    script = (
        'id; getent passwd "$(id -u)"; stat -c "%n %u:%g %a" ~ /run/berth /run/berth/notes{,/*}'
    )
    assert box.run("bash", "-c", script).ok().out.splitlines() == [
        "uid=10000(berth-notes) gid=10000(berth-notes) groups=10000(berth-notes),9999(berth)",
        "berth-notes:x:10000:10000::/tmp/notes:/bin/sh",
        "/tmp/notes 10000:10000 700",
        "/run/berth 0:0 755",
        "/run/berth/notes 10000:10000 711",
        "/run/berth/notes/peers 10000:10000 711",
    ]


def test_the_app_gets_berths_variables_over_the_containers(box):
    box.manifest(name="notes")
    given = {"HOME": "/root", "BERTH_BOOT_ID": "old", "OWN": "a=b ü"}
    result = box.run("env", env=given)
    seen = variables(result)
    assert {
        "OWN": "a=b ü",
        "HOME": "/tmp/notes",
        "TMPDIR": "/tmp/notes",
        "TMUX_TMPDIR": "/tmp/notes",
        "XDG_CONFIG_HOME": "/tmp/notes/.config",
        "XDG_CACHE_HOME": "/tmp/notes/.cache",
        "BERTH_APP_UID": "10000",
        "BERTH_APP_GID": "10000",
        "BERTH_APP_SUPPLEMENTARY_GIDS": "10000,9999",
        "BERTH_MANIFEST_PATH": "/app/berth.yml",
    }.items() <= seen.items()
    assert f"[berth:entrypoint] boot id: {seen['BERTH_BOOT_ID']}\n" in result.err
    assert len(seen["BERTH_BOOT_ID"]) == 36
    assert variables(box.run("env"))["BERTH_BOOT_ID"] != seen["BERTH_BOOT_ID"]
    assert not {"HTTP_PROXY", "BERTH_EGRESS_PROXY_URL", "BERTH_RPC_SOCKET"} & seen.keys()


def test_berths_five_events_come_in_order_before_the_app_speaks(box):
    box.manifest("filesystem:write:/workspace")
    result = box.sh("echo first-words >&2").ok()
    before = [
        e for e in result.events() if result.err.index(e["event"]) < result.err.index("first")
    ]
    assert [event["event"] for event in before if "app" in event] == [
        "capability_policy_applied",
        "capabilities_dropped",
        "namespace_seccomp_filter",
        "network_seccomp_filter",
        "app_uid_applied",
    ]
    policy, dropped, namespaces, network, uid = (event for event in before if "app" in event)
    status = "FullyEnforced" if ABI >= 4 else "PartiallyEnforced"
    assert policy["writePaths"] == ["/dev/null", "/run/berth/app", "/tmp/app", "/workspace"]
    assert (policy["ruleset"], policy["networkUnrestricted"]) == (status, False)
    assert dropped["dropped"] and namespaces["detail"] == "new_namespaces_denied"
    assert network["detail"] == "udp_and_raw_sockets_denied"
    assert (uid["uid"], uid["gid"], uid["detail"]) == (10000, 10000, "irreversible")
    assert len({event["bootId"] for event in before}) == 1
    assert {event["source"] for event in before if "app" in event} == {"agent-init"}
    assert f"[agent-init] landlock restrict_self() status: ruleset={status} no_new" in result.err
    assert result.out == ""


def test_a_refusal_is_an_event_too(box):
    box.manifest()
    (event,) = box.run("true", env=at_abi(0)).refused().events("capability_enforcement_refused")
    assert event["app"] == "app" and "bootId" not in event and "Landlock" in event["reason"]
    box.write("/app/berth.yml", "name: [")
    (event,) = box.run("true").refused("berth.yml:").events("capability_enforcement_refused")
    assert event["app"] == "unknown"


def test_a_plain_program_boots_on_flags_alone(box):
    flags = ("--allow", "filesystem:write:/data")
    result = box.sh("echo x >/data/f; id -un; ls /tmp; ! touch /tmp/f", *flags).ok()
    assert result.out == "berth-app\napp\n"
    box.run("true").refused("add a berth.yml", "--allow")


def test_options_end_at_the_command(box):
    box.manifest()
    assert box.run("echo", "--quiet", "--", "--help").ok().out == "--quiet -- --help\n"


def test_quiet_leaves_only_the_audit_events(box):
    box.manifest()
    result = box.run("--quiet", "true").ok()
    assert len(result.events()) == len(result.err.splitlines())


def test_a_command_that_cannot_start_has_the_shells_exit_codes(box):
    box.manifest()
    box.write("/app/plain", "true\n")
    box.write("/app/orphan", "#!/no/such/interpreter\n", mode=0o755)
    box.run("no-such-program").refused("not found", "check PATH", code=127)
    box.run("./orphan").refused("interpreter", code=127)
    box.run("./plain").refused("let uid 10000 execute /app/plain", code=126)
    box.run("/app").refused("cannot run /app", code=126)
    box.run().refused("nothing to run", "runtime:")


def test_stdin_and_stdout_pass_through_untouched(box):
    box.manifest()
    data = bytes(range(256)) * 4096
    assert box.run("cat", input=data).ok().out.encode(errors="surrogateescape") == data


def test_boot_writes_nothing_into_the_apps_folder(box):
    box.manifest("network:host:example.com")
    box.run("--compile-policy").ok()

    def listing():
        return {p: (p.stat().st_uid, p.stat().st_mode) for p in box.path("/app").rglob("*")}

    before = listing()
    box.run("true").ok()
    assert listing() == before


def test_a_second_boot_finds_the_first_ones_leavings(box):
    box.manifest("network:host:example.com")
    first = box.idle()
    first.close()
    passwd = box.path("/etc/passwd").stat()
    assert stat.S_ISSOCK(box.path("/tmp/berth-context-bus.sock").stat().st_mode)
    box.python("import socket as s; s.socket(1).connect('/tmp/berth-context-bus.sock')").ok()
    assert box.path("/etc/passwd").stat().st_ino == passwd.st_ino

    box.manifest(name="renamed")
    assert box.run("id", "-un").ok().out == "berth-renamed\n"
    assert "berth-app:" not in box.read("/etc/passwd")


def test_an_images_own_user_keeps_its_name(box):
    box.manifest()
    box.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh")
    assert box.run("--user", "1000:50", "sh", "-c", "id -un; id -g").ok().out == "node\n50\n"


@pytest.mark.parametrize("user", ["0", "9001", "root", "1000:0", "-1", "4294967295"])
def test_a_user_that_would_be_no_boundary_is_refused(box, user):
    box.manifest()
    assert box.run("--user", user, "id").refused("error").out == ""


def test_a_second_init_in_one_container_is_pointed_to_exec(box):
    box.manifest()
    box.idle().ask("true").refused("--exec")
