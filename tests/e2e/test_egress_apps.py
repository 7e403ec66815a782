"""One broker for several apps: each connection is judged by the grants of the app that made it."""

import pytest

from harness import eventually
from harness.broker import API, APP_UID, GRANT, OTHER

CURL = ("curl", "-sS", "-m", "30", "-x")


@pytest.fixture
def apps(lab):
    lab.origin()
    return lab.boot_several(
        first=([GRANT], {}),
        second=([f"network:host:{OTHER}"], {}),
        wide=(["network:connect:*"], {}),
        offline=([], {}),
    )


def fetch(lab, app, host, proxy="127.0.0.1:8090"):
    return lab.running.ask("--exec", "--app", app, "--", *CURL, proxy, f"http://{host}/")


def test_each_app_has_its_own_grants_and_none_can_borrow(apps):
    for app, granted in (("first", API), ("second", OTHER), ("wide", None)):
        for host in (API, OTHER):
            expected = "hello from" if host == granted else "is not granted"
            assert expected in fetch(apps, app, host).ok().out, (app, host)
    assert "is not granted" in fetch(apps, "wide", API, "[::ffff:127.0.0.1]:8090").ok().out
    assert fetch(apps, "offline", API).code == 7
    apps.running.stop()
    allowed = [(event["app"], event["host"]) for event in apps.running.events("navigate_allowed")]
    assert allowed == [("first", API), ("second", OTHER)]
    assert {name for name, env in apps.envs.items() if "HTTPS_PROXY" in env} == {"first", "second"}


def test_a_neighbours_denials_do_not_push_a_commands_own_out_of_its_result(apps):
    script = f"curl -so /dev/null http://{OTHER}/; echo asked >$HOME/asked; cat"
    command = apps.running.spawn(
        "agent-init", "--exec", "--app=first", "--json", "sh", "-c", script
    )
    eventually(apps.box.path("/tmp/first/asked").exists)
    apps.running.ask("--exec", "--app=second", "curl", "-s", f"http://{API}/[1-300]").ok()
    assert command.finish().json()["denied"] == [f"network:host:{OTHER}"]


def test_a_process_that_is_no_app_is_turned_away(apps):
    result = apps.running.exec(*CURL, "127.0.0.1:8090", f"http://{API}/")
    assert "does not come from an app; use agent-init --exec" in result.out
    assert apps.connect(uid=APP_UID + 4).connect(API).status == 403
    assert apps.connect(uid=APP_UID).request(f"http://{API}/").status == 200
