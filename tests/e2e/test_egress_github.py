"""Berth's GitHub API broker: its port, variables, replies and log lines."""

import json

from harness import Network
from harness.broker import APP_UID, GITHUB, OTHER, echoed
from harness.mocks import Authority, echo

ISSUES = "/repos/o/r/issues"
READ = "github:read:issues"


def test_requests_are_judged_by_the_route_table_and_logged_in_berths_form(lab):
    origin = lab.tls_origin(echo)
    client = lab.boot(READ, "network:connect:8092").tls(GITHUB, port=8092)
    seen = echoed(client.request("/repos/o/r/pulls/..//issues/?a=b", "Authorization: token t"))
    assert seen["target"] == f"{ISSUES}?a=b"
    assert seen["headers"] == {"host": GITHUB, "authorization": "token t"}
    for method, path, named in (
        ("POST", ISSUES, "github:write:issues"),
        ("GET", "/./graphql", "/./graphql"),
    ):
        reply = client.request(path, method=method)
        assert (reply.status, reply.headers["Content-Type"]) == (403, "application/json")
        message = json.loads(reply.text)["message"]
        assert message.startswith("denied: ") and named in message
    assert len(origin.requests) == 1
    assert lab.connect(8092).connect(OTHER).status == 403
    assert lab.connect(8092).request(f"http://{GITHUB}{ISSUES}").status == 400
    line = '{"event":"%s","method":"%s","path":"%s","requested":"%s","app":"app"}'
    assert lab.lines("github-api-broker") == [
        line % ("allowed", "GET", f"{ISSUES}?a=b", READ),
        line % ("denied", "POST", ISSUES, "github:write:issues"),
        line % ("denied", "GET", "/./graphql", "(no route)"),
        f'{{"event":"connect_denied","host":"{OTHER}","app":"app"}}',
    ]
    assert "[github-api-broker] listening on 127.0.0.1:8092" in lab.running.err


def test_node_finds_the_port_and_the_authority_in_berths_variables(lab):
    lab.tls_origin()
    lab.manifest(READ)
    result = lab.node(f"""
        console.log(process.env.BERTH_GITHUB_API_PROXY, process.env.NODE_EXTRA_CA_CERTS);
        get("{GITHUB}", "{ISSUES}");
    """)
    assert result.ok().out.splitlines() == [
        "http://127.0.0.1:8092 /run/berth/github-api-broker/ca.crt",
        "200",
        f"hello from {GITHUB}",
    ]


def test_no_port_spelling_or_wildcard_gets_round_the_checks(lab):
    origin, plain = lab.tls_origin(), lab.origin()
    lab.boot(READ, "network:host:*:*")
    for port in (8090, 8092):
        for spelling in (GITHUB, "API.GitHub.com:443", f"{GITHUB}.:443"):
            client = lab.tls(GITHUB, spelling, port=port)
            assert [client.request(path).status for path in (ISSUES, "/user")] == [200, 403]
    assert lab.get(f"https://{GITHUB}/user").status == 403
    assert lab.get(f"http://{GITHUB}{ISSUES}").status == 403
    assert lab.tunnel(GITHUB).request(ISSUES).status == 403
    assert lab.connect().connect(f"{GITHUB}:80").status == 403
    assert ({request.target for request in origin.requests}, plain.peers) == ({ISSUES}, [])
    assert lab.event("dedicated_broker_host")["host"] == GITHUB


def test_request_rules_narrow_a_scope(lab):
    lab.tls_origin()
    rules = [
        {"effect": "deny", "request": f"* {GITHUB}/*"},
        {"effect": "allow", "request": f"* {GITHUB}/repos/o/r/*"},
    ]
    client = lab.boot(READ, rules=rules).tls(GITHUB, port=8092)
    paths = (ISSUES, "/repos/o/other/issues", "/repos/o/r/pulls")
    assert [client.request(path).status for path in paths] == [200, 403, 403]


def test_githubs_own_links_and_escaped_slashes_need_the_same_scopes(lab):
    origin = lab.tls_origin()
    scopes = {
        "/repositories/13/issues?page=2": "issues",
        "/organizations/9/repos?page=2": "orgs:repos",
        "/organizations/9/team/5/members": "orgs:teams",
        "/user/583/repos": "users:repos",
        "/repos/o/r/git/ref/heads%2Ffix%2F1": "git",
        "/repos/o/r/labels/area%2Fcli": "labels",
    }
    client = lab.boot(*(f"github:read:{each}" for each in scopes.values())).tls(GITHUB)
    assert [client.request(path).status for path in scopes] == [200] * len(scopes)
    for path in ("/repositories/13/keys", "/user/repos", "/repos/o/r/labels/..%2Fkeys"):
        assert client.request(path).status == 403, path
    assert [request.target for request in origin.requests] == list(scopes)


def test_a_rule_about_one_repository_holds_for_its_number(lab):
    lab.tls_origin()
    rules = [{"effect": "deny", "request": f"* {GITHUB}/repos/o/secret/contents/*"}]
    client = lab.boot("github:read:*", rules=rules).tls(GITHUB)
    paths = ("/repos/o/r/contents/a", "/repositories/13/issues", "/repositories/13/contents/a")
    assert [client.request(path).status for path in paths] == [200, 200, 403]


def test_without_a_github_capability_it_is_a_host_like_any_other(lab):
    lab.tls_origin()
    assert lab.boot(f"network:host:{GITHUB}").tls(GITHUB).request("/graphql").status == 200
    assert "BERTH_GITHUB_API_PROXY" not in lab.env


def test_berths_variables_send_it_to_a_mock_with_roots_of_its_own(box, lab, tmp_path):
    authority = Authority(tmp_path)
    lab.tls_origin(port=8443, tls=authority.server(GITHUB))
    box.manifest(READ)
    env = {
        "BERTH_GITHUB_API_UPSTREAM_HOST": Network.OUTSIDE,
        "BERTH_GITHUB_API_UPSTREAM_PORT": 8443,
    }
    reply = lab.start(env=env).tls(GITHUB, port=8092).request(ISSUES)
    assert (reply.status, reply.headers.get_content_type()) == (502, "text/plain")
    lab.running.stop()
    roots = box.write("/etc/mock.pem", authority.certificate.read_bytes())
    lab.start(env=env | {"BERTH_GITHUB_API_UPSTREAM_CA_PATH": roots})
    assert lab.tls(GITHUB, port=8092).request(ISSUES).text == f"hello from {GITHUB}\n"


def test_each_app_has_its_own_scopes(lab):
    lab.tls_origin()
    lab.boot_several(reader=([READ], {}), writer=(["github:write:*"], {}), neither=([], {}))
    for uid, statuses in ((APP_UID, [200, 403]), (APP_UID + 1, [403, 200])):
        client = lab.tls(GITHUB, port=8092, uid=uid)
        assert [client.request(ISSUES, method=each).status for each in ("GET", "PUT")] == statuses
    assert lab.connect(8092, APP_UID + 2).connect(GITHUB).status == 403
