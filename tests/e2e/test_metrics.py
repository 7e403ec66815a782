"""--metrics, as Prometheus's own parser reads it."""

import json
import os
import signal

from harness import eventually
from harness.broker import API, APP_UID, DENIED, GRANT, NO_DELETE, OTHER
from harness.metrics import scrape
from harness.mocks import Reply

MIB = 1 << 20


def decisions(metrics, app="app"):
    return [
        metrics("broker_decisions_total", app=app, subject=subject, decision=decision)
        for subject in ("host", "request")
        for decision in ("allowed", "denied")
    ]


def test_decisions_are_counted_for_the_app_that_caused_them(lab):
    lab.origin(), lab.tls_origin(lambda request: Reply("x" * MIB))
    running = lab.boot_several(one=([GRANT], None), two=([GRANT], {"rules": NO_DELETE})).running
    assert [lab.get(f"http://{host}/").status for host in (API, DENIED, DENIED)] == [200, 403, 403]
    lab.env = lab.envs["two"]
    client = lab.tls(uid=APP_UID + 1)
    statuses = [client.request("/", method=each).status for each in ("GET", "GET", "DELETE")]
    assert statuses == [200, 200, 403]
    assert lab.connect(uid=4321).reply().status == 403

    metrics = scrape(running)
    assert (decisions(metrics, "one"), decisions(metrics, "two")) == ([1, 2, 1, 0], [1, 0, 2, 1])
    accepted = [metrics("broker_connections_accepted_total", app=app) for app in ("one", "two")]
    assert accepted == [3, 1] and metrics("broker_strangers_total") == 1
    assert 0 < metrics("broker_received_bytes_total", app="one") < 500
    assert 0 < metrics("broker_received_bytes_total", app="two") - 2 * MIB < 1000
    status = running.ask("--status", "--json").json()["broker"]
    assert (status["allowed"], status["denied"]) == (2, 4)


def test_an_open_tunnel_counts_to_the_byte_and_no_restart_resets_that(lab):
    accept = lab.listen()
    running = lab.boot(GRANT).running
    client, origin = lab.tunnel(f"{API}:80").send("hello\n"), accept()
    assert origin.reader.readline() == b"hello\n"
    for _ in range(16):
        origin.send(bytes(65536))
        client.reader.read(65536)

    def traffic():
        names = ("sent_bytes_total", "received_bytes_total", "connections")
        metrics = scrape(running)
        return [metrics(f"broker_{name}", app="app") for name in names]

    assert traffic() == [6, MIB, 1]
    before = scrape(running)
    lab.restart_broker()
    eventually(lambda: traffic() == [6, MIB, 0])
    after = scrape(running)
    assert all(after.counters[key] >= value for key, value in before.counters.items())
    assert after("service_restarts_total", service="egress-broker", kind="helper") == 1
    assert after("service_restarts_total", service="context-bus", kind="helper") == 0
    assert after("service_memory_bytes", service="egress-broker", kind="helper") > 0


def test_questions_and_their_answers(lab):
    lab.origin(), lab.manifest()
    running = lab.box.idle("--ask")
    clients = [lab.connect().ask(f"http://{host}/") for host in (API, OTHER, DENIED)]
    eventually(lambda: scrape(running)("questions_pending", app="app") == len(clients))
    running.ask("--approve", "1").ok()
    running.ask("--reject", "2").ok()
    metrics = scrape(running)
    answers = ("approved", "rejected", "unanswered", "withdrawn")
    assert [metrics("answers_total", app="app", answer=each) for each in answers] == [1, 1, 0, 0]
    assert [metrics(f"questions_{each}", app="app") for each in ("total", "pending")] == [3, 1]


def test_bus_events_outlast_the_bus(lab):
    rules = {"rules": [{"effect": "deny", "publish": "admin"}]}
    running = lab.boot_several(one=([], rules), two=([], None)).running
    reader = running.spawn("agent-init", "--exec", "--app=two", "agent-init", "--subscribe", "news")
    eventually(lambda: scrape(running)("bus_subscriptions", app="two") == 1)
    for topic in ("news", "other", "admin"):
        running.ask("--exec", "agent-init", "--publish", topic, "1")
    assert reader.read_line() == "1"
    os.kill(running.child("context-bus"), signal.SIGKILL)
    eventually(lambda: scrape(running)("bus_connections", app="two") == 0)
    metrics, kinds = scrape(running), ("published", "delivered", "denied", "dropped")
    assert [metrics(f"bus_{kind}_total", app="one") for kind in kinds] == [2, 0, 1, 0]
    assert [metrics(f"bus_{kind}_total", app="two") for kind in kinds] == [0, 1, 0, 0]


HOLD = "import sys; held = b'x' * (int(sys.argv[1]) << 20); print('held', flush=True); input()"


def test_memory_is_each_apps_own_and_includes_its_commands(lab):
    running = lab.boot_several(one=([], None), two=([], None)).running
    holder = running.spawn("agent-init", "--exec", "--app=two", "python3", "-Sc", HOLD, "64")
    holder.wait_for("held")
    metrics = scrape(running)
    assert 0 < metrics("app_memory_bytes", app="one") < 8 * MIB
    assert 64 * MIB < metrics("app_memory_bytes", app="two") < 96 * MIB
    assert metrics("app_up", app="two") == 1
    assert metrics("app_memory_limit_bytes", app="two") is None
    holder.finish("\n").ok()
    assert scrape(running)("app_memory_bytes", app="two") < 8 * MIB


def test_a_limit_and_its_kills(box):
    box.manifest(resources={"memory_mb": 64})
    running = box.idle()
    assert running.spawn("agent-init", "--exec", "python3", "-Sc", HOLD, "96").wait().code == 137
    metrics = scrape(running)
    assert metrics("app_memory_limit_bytes", app="app") == 64 * MIB
    assert metrics("app_memory_kills_total", app="app") == 1


def test_a_daemons_name_stays_one_label(box):
    names = ['a"} 1\nforged{b="\\n\u00e9', "context-bus"]
    services = [{"name": name, "command": ["sleep", "600"]} for name in names]
    box.write("/etc/agent-init/services.yml", json.dumps({"services": services}))
    box.manifest()
    metrics = scrape(box.idle())
    assert [metrics("service_up", service=name, kind="daemon") for name in names] == [1, 1]
