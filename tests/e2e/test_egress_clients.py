"""Real clients reach a granted host with no set-up of their own."""

import threading

import pytest
from websockets.sync.server import serve

from harness.broker import API, DENIED, GRANT, NO_DELETE, Lab
from harness.mocks import GitServer, package_index

BROKER = "http://127.0.0.1:8090"


@pytest.fixture(params=["tunnelled", "inspected"])
def lab(box, request):
    """Each client verifies the origin itself, and then the broker's certificate in its place."""
    lab = Lab(box)
    if request.param == "inspected":
        lab.manifest(GRANT, rules=NO_DELETE)
    else:
        lab.manifest(GRANT)
        for name in ("GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS"):
            box.env[name] = "/etc/roots.pem"
    return lab


def test_curl_fetches_over_http_and_https(box, lab):
    lab.origin(), lab.tls_origin()
    result = box.sh(f"curl -sSf http://{API}/ https://{API}/").ok()
    assert result.out == f"hello from {API}\n" * 2


def test_curl_speaks_socks_with_names(box, lab):
    lab.tls_origin()
    result = box.sh(f"curl -sSf -x socks5h://127.0.0.1:8090 https://{API}/").ok()
    assert result.out == f"hello from {API}\n"


def test_git_clones_and_pushes(box, lab, tmp_path):
    server = GitServer(tmp_path)
    lab.tls_origin(server)
    box.sh(f"""
        cd && git clone -q https://{API}/repo.git && cd repo
        head -c 3000000 /dev/urandom >large && git add large
        git -c user.name=A -c user.email=a@example.com commit -qm second && git push -q
    """).ok()
    assert server.git("log", "--format=%s") == "second\nfirst\n"


def test_pip_installs_a_wheel(box, lab):
    lab.tls_origin(package_index)
    box.use_venv("test")
    result = box.sh(f"""
        cd && export PIP_DISABLE_PIP_VERSION_CHECK=1
        python3 -m pip -q install -t . -i https://{API}/simple tiny
        python3 -c 'import tiny; print(tiny.ANSWER)'
    """)
    assert result.ok().out == "42\n"


def test_urllib_and_httpx_fetch(box, lab):
    lab.origin(), lab.tls_origin()
    box.use_venv("test")
    result = box.python(f"""
        import httpx, urllib.request
        for url in "http://{API}/", "https://{API}/":
            print(urllib.request.urlopen(url).read().decode() + httpx.get(url).text, end="")
    """)
    assert result.ok().out == f"hello from {API}\n" * 4


def test_a_websocket_client_converses(box, lab):
    def shout(connection):
        for message in connection:
            connection.send(message.upper())

    for port, tls in ((80, None), (443, lab.authority.server(API))):
        server = serve(shout, sock=box.network.outside.bind(port), ssl=tls)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    box.use_venv("test")
    result = box.python(f"""
        from websockets.sync.client import connect
        for url in "ws://{API}/", "wss://{API}/":
            with connect(url) as connection:
                for message in "one", "x" * 300_000:
                    connection.send(message)
                    print(connection.recv() == message.upper())
    """)
    assert result.ok().out == "True\n" * 4


def test_node_fetches_through_a_tunnel(lab):
    lab.tls_origin()
    assert lab.node(f"get('{API}', '/')").ok().out == f"200\nhello from {API}\n"


@pytest.mark.parametrize("protocol", ["5", "connect"])
def test_nc_reaches_a_server_that_speaks_first(box, protocol):
    def greet(connection):
        connection.sendall(b"SSH-2.0-mock\n")
        connection.sendall(connection.recv(100).upper())

    Lab(box).manifest(f"{GRANT}:22")
    box.network.outside.serve(22, greet)
    nc = box.start("nc", "-X", protocol, "-x", "127.0.0.1:8090", API, "22")
    assert nc.read_line() == "SSH-2.0-mock"
    assert nc.finish("reply\n").ok().out == "SSH-2.0-mock\nREPLY\n"


def test_clients_show_the_capability_to_add(box):
    Lab(box).manifest(GRANT)
    result = box.python(f"""
        import subprocess, urllib.request
        subprocess.run(["curl", "-s", "http://{DENIED}/"])
        try:
            urllib.request.urlopen("https://{DENIED}:8443/")
        except OSError as error:
            print(error)
    """)
    by_curl, by_urllib = result.ok().out.splitlines()
    assert f"{DENIED} is not granted; add network:host:{DENIED} to capabilities" in by_curl
    assert f"add network:host:{DENIED}:8443 to capabilities" in by_urllib


def test_a_client_that_ignores_the_proxy_gets_nowhere_under_proxy_only(box):
    lab = Lab(box)
    lab.manifest(GRANT)
    origin = lab.origin()
    direct = f"curl -sS -m 10 --noproxy '*' http://{API}/"
    assert box.sh(direct, "--proxy-only").code == 7
    assert origin.peers == []
    assert box.sh(direct).ok().out == f"hello from {API}\n"


def test_inherited_proxy_variables_are_replaced(box):
    stale = {"http_proxy": "http://stale.test", "ALL_PROXY": "socks5://stale.test", "no_proxy": "*"}
    env = Lab(box).boot(GRANT, env=stale | {"ftp_proxy": "http://stale.test"}).env
    proxies = {name: value for name, value in env.items() if "proxy" in name.lower()}
    assert proxies == {
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), BROKER),
        **dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), BROKER),
        **{"NO_PROXY": "", "no_proxy": ""},
        **{"BERTH_EGRESS_PROXY_URL": BROKER, "NODE_USE_ENV_PROXY": "1"},
    }


def test_an_app_with_loopback_does_not_send_it_to_the_broker(box):
    assert (
        Lab(box).boot(GRANT, "network:localhost:*").env["no_proxy"]
        == "localhost,127.0.0.1,::1,0.0.0.0"
    )


def test_an_app_with_no_host_grant_has_no_broker_and_no_proxy(box):
    lab = Lab(box).boot(env={"HTTPS_PROXY": "http://stale.test"})
    assert [name for name in lab.env if "proxy" in name.lower()] == []
    with pytest.raises(ConnectionRefusedError):
        lab.connect()


def test_the_port_can_be_moved(box):
    lab = Lab(box)
    lab.manifest(GRANT), lab.origin()
    result = box.sh(f"echo $http_proxy; curl -sS {API}", env={"BERTH_EGRESS_BROKER_PORT": 9090})
    assert result.ok().out == f"http://127.0.0.1:9090\nhello from {API}\n"
