"""Real clients with an empty environment, and their real servers on the other host."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import MOCK_RANGE, Box, Network, eventually, sdk_environment
from harness.dns import NameServer
from harness.mocks import Origin

HOST = "db.example.com"
URL = f"http://{HOST}:8080/"
POSTGRES = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
PYTHON = "/opt/venv/bin/python3"


def needs(*programs):
    for program in programs:
        if not shutil.which(program, path="/usr/sbin:/usr/bin"):
            pytest.skip(f"needs {program}")


@pytest.fixture
def server(box):
    """A container that is the other host."""
    NameServer(box, {HOST: [Network.OUTSIDE]})
    (box.root.parent / "server").mkdir()
    server = Box(box.root.parent / "server")
    server._network = SimpleNamespace(inside=box.network.outside, close=lambda: None)
    users = "root:x:0:0::/root:/bin/sh\nsshd:x:100:100::/:\nuser:x:1000:1000::/app:/bin/sh\n"
    for each in (box, server):
        each.write("/etc/passwd", users)
    box.binds.append(f"{sdk_environment('test')}:/opt/venv:ro")
    yield server
    server.close()


def check(box, port, command, expected):
    """It works with the grant, as root and locked down, and not with one for another port."""
    command = ["env", "-i", "HOME=/tmp/app", *command]
    box.manifest(f"network:host:{HOST}:{port}", MOCK_RANGE)
    for options in ({}, {"user": 1000, "read_only": True}):
        assert expected in box.run(*command, **options).ok().out
    box.manifest(f"network:host:{HOST}:1", MOCK_RANGE)
    refused = box.run(*command)
    assert expected not in refused.out and f"network:host:{HOST}:{port}" in refused.err


def check_http(box, command):
    Origin(box.network.outside.bind(8080))
    check(box, 8080, command, f"hello from {HOST}")


def test_nodes_fetch(box, server):
    check_http(box, ["node", "-e", f"fetch('{URL}').then(r => r.text()).then(console.log)"])


def test_nodes_own_resolver(box, server):
    code = f"""require("dns").resolve4("{HOST}", (_, [host]) =>
        require("http").get({{ host, port: 8080, headers: {{ host: "{HOST}" }} }},
            (reply) => reply.pipe(process.stdout)))"""
    check_http(box, ["node", "-e", code])


def test_aiohttp(box, server):
    code = f"""if True:
        import aiohttp, asyncio
        async def main():
            async with aiohttp.ClientSession() as session, session.get("{URL}") as reply:
                print(await reply.text())
        asyncio.run(main())
    """
    check_http(box, [PYTHON, "-c", code])


def test_urllib3(box, server):
    check_http(box, [PYTHON, "-c", f"import urllib3; print(urllib3.request('GET', '{URL}').data)"])


@pytest.mark.tools
@pytest.mark.parametrize(
    "fetch",
    [
        "url.toURL().openStream().transferTo(System.out)",
        "System.out.print(HttpClient.newHttpClient().send(HttpRequest.newBuilder(url).build(),"
        " HttpResponse.BodyHandlers.ofString()).body())",
    ],
    ids=["blocking", "NIO"],
)
def test_java(box, server, fetch):
    needs("java")
    box.binds += [f"{path}:{path}:ro" for path in Path("/etc").glob("java-*")]
    source = f"""
        import java.net.*; import java.net.http.*;
        class Fetch {{ public static void main(String[] none) throws Exception {{
            URI url = URI.create("{URL}");
            NetworkInterface.getByName("lo").getInterfaceAddresses().get(0);
            {fetch};
        }} }}
    """
    check_http(box, ["java", box.write("/app/Fetch.java", source)])


@pytest.mark.tools
def test_static_go(box, server, tmp_path):
    needs("go")
    (tmp_path / "main.go").write_text(f"""package main
        import ("io"; "net/http"; "os")
        func main() {{
            reply, err := http.Get("{URL}")
            if err != nil {{ panic(err) }}
            io.Copy(os.Stdout, reply.Body)
        }}
    """)
    env = {"CGO_ENABLED": "0", "HOME": str(tmp_path), "PATH": "/usr/bin"}
    subprocess.run(["go", "build", "-o", "fetch", "main.go"], cwd=tmp_path, env=env, check=True)
    box.install(tmp_path / "fetch")
    check_http(box, ["/usr/local/bin/fetch"])


@pytest.mark.tools
def test_psql_and_psycopg(box, server):
    if not POSTGRES or not (POSTGRES[-1] / "postgres").exists():
        pytest.skip("needs PostgreSQL")
    script = f"""
        {POSTGRES[-1]}/initdb --no-sync /tmp/data
        echo host all all all trust >/tmp/data/pg_hba.conf
        exec {POSTGRES[-1]}/postgres -D /tmp/data -h '*' -k /tmp
    """
    server.start_plain("sh", "-ec", script, user=1000).wait_for("ready to accept connections")
    where, query = f"host={HOST} user=user dbname=postgres", "select 'answer', 6 * 7"
    check(box, 5432, [POSTGRES[-1] / "psql", where, "-Atc", query], "answer|42")
    code = f"import psycopg; print(psycopg.connect({where!r}).execute({query!r}).fetchone())"
    check(box, 5432, [PYTHON, "-c", code], "('answer', 42)")


@pytest.mark.tools
def test_redis_cli(box, server):
    needs("redis-server", "redis-cli")
    server.start_plain("redis-server", "--protected-mode", "no").wait_for("Ready to accept")
    check(box, 6379, ["redis-cli", "-h", HOST, "ping"], "PONG")


@pytest.mark.tools
def test_git_over_ssh(box, server):
    needs("sshd", "ssh")
    script = """
        mkdir -p /run/sshd /root/.ssh; ssh-keygen -qt ed25519 -N '' -f /root/key
        cp /root/key.pub /root/.ssh/authorized_keys; git init -q /repo
        git -C /repo -c user.name=a -c user.email=a@example.com commit -qm first --allow-empty
        exec /usr/sbin/sshd -De -f /dev/null -h /root/key
    """
    server.start_plain("sh", "-ec", script).wait_for("Server listening")
    eventually(server.path("/root/key").exists)
    box.write("/app/key", server.read("/root/key"))
    ssh = "ssh -i /app/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    clone = f"git -c core.sshCommand='{ssh}' clone -q root@{HOST}:/repo ~/$$ && git -C ~/$$ log"
    check(box, 22, ["sh", "-c", f"rm -rf ~/$$; {clone}"], "first")
