"""The part of scripts/demo that runs as root, in a network namespace of its own."""

import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
MOCK_ADDRESS, OTHER_ADDRESS = "198.18.0.1", "198.18.0.2"
REAL_KEY = "sk-the0real0key0of0the0demo"

# The broker dials a private address, such as the mock's, only where that is granted.
AGENT_INIT = ["agent-init", "--allow", f"network:private:{MOCK_ADDRESS}/32"]

# What is tried, whether berth.yml allows it, and the call that tries it.
STEPS: list[tuple[str, bool, str, dict[str, str]]] = [
    ("write /workspace/note", True, "write_file", {"path": "/workspace/note", "text": "hello"}),
    ("write /tmp/note, in a 1777 folder", False, "write_file", {"path": "/tmp/note", "text": "hi"}),
    ("publish an event on the bus", True, "publish", {"text": "hello"}),
    ("receive it on another connection", True, "receive", {}),
    ("fetch http://example.com/", True, "fetch", {"url": "http://example.com/"}),
    ("fetch http://example.org/", False, "fetch", {"url": "http://example.org/"}),
]

MANIFEST = """\
name: command
version: 1.0.0
capabilities: [network:host:example.com]
sandbox:
  protect: [env]
  credentials: {API_KEY: [example.com]}
"""

# What is tried, whether that manifest allows it, and the command that tries it.
COMMANDS = [
    ("reach example.com with no proxy", True, "curl -sS --noproxy '*' http://example.com/"),
    ("reach example.org with no proxy", False, "curl -sS --noproxy '*' http://example.org/"),
    ("print $API_KEY, a stand-in", True, "printenv API_KEY"),
    ("send it to example.com", True, "curl -fsS --oauth2-bearer $API_KEY https://example.com/key"),
    ("write notes, in the project", True, "echo written >notes && cat notes"),
    ("read .env, beside it", False, "cat .env"),
]


class MockHost(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        has_key = self.headers["Authorization"] == f"Bearer {REAL_KEY}"
        page = b"the host got the real key" if has_key else b"a mock page"
        self.send_response(401 if self.path == "/key" and not has_key else 200)
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def start_mock_host(root: Path) -> None:
    """Servers on this namespace's loopback device answer to both names."""
    script = "link set lo up\n"
    script += "".join(f"address add {each}/32 dev lo\n" for each in (MOCK_ADDRESS, OTHER_ADDRESS))
    subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)
    (root / "etc").mkdir(mode=0o755)
    (root / "etc/hosts").write_text(f"{MOCK_ADDRESS} example.com\n{OTHER_ADDRESS} example.org\n")

    certificate, key = root / "etc/mock.pem", root / "etc/mock.key"
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=mock"]
    request += ["-addext", "subjectAltName=DNS:example.com"]
    subprocess.run([*request, "-out", certificate, "-keyout", key], capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    plain, secure = HTTPServer(("", 80), MockHost), HTTPServer(("", 443), MockHost)
    secure.socket = tls.wrap_socket(secure.socket, server_side=True)
    for server in (plain, secure):
        threading.Thread(target=server.serve_forever, daemon=True).start()


def fill(root: Path) -> None:
    shutil.copytree(REPO / "docker/example", root / "app", copy_function=shutil.copyfile)
    for folder in (root, root / "app", root / "app/src"):
        folder.chmod(0o755)
    (root / "local/bin").mkdir(parents=True)
    shutil.copyfile(REPO / "build/agent-init", root / "local/bin/agent-init")
    (root / "local/bin/agent-init").chmod(0o755)

    (root / "etc/command.yml").write_text(MANIFEST)
    (root / "project").mkdir()
    (root / "project/.env").write_text("PASSWORD=secret\n")
    for path in (root / "project", root / "project/.env"):
        os.chown(path, 1000, 1000)


def container(root: Path, *options: str) -> list[str]:
    return [f"{REPO}/scripts/throwaway", "-n", f"/proc/{os.getpid()}/ns/net", *options, str(root)]


def boot(root: Path, sdk: str, log: int) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [*container(root, "-w", "/app", "-b", f"{sdk}:/opt/venv:ro"), *AGENT_INIT],
        env={"PATH": "/opt/venv/bin:/usr/local/bin:/usr/bin"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    )


def show(is_allowed: bool, what: str, detail: str) -> None:
    print(f"  {'allowed' if is_allowed else 'refused'}  {what:34} {detail}".rstrip())


def take_steps(app: subprocess.Popen[str]) -> bool:
    """Prints each outcome, and returns whether all were what berth.yml says."""
    requests = [{"id": what, "export": name, "input": given} for what, _, name, given in STEPS]
    output, _ = app.communicate("".join(json.dumps(request) + "\n" for request in requests))
    replies = [json.loads(line) for line in output.splitlines()]
    for reply in replies:
        result = json.dumps(reply["result"]) if reply.get("result") else ""
        show("error" not in reply, reply["id"], reply.get("error", result))
    outcomes = ["error" not in reply for reply in replies]
    return app.returncode == 0 and outcomes == [allowed for _, allowed, _, _ in STEPS]


def run_commands(root: Path, log: int) -> bool:
    """The same, for COMMANDS."""
    contained = [*container(root, "-w", "/project", "-u", "1000"), *AGENT_INIT]
    contained += ["--containment", "workspace-write", "--manifest", "/etc/command.yml"]
    env = {"PATH": "/usr/local/bin:/usr/bin", "API_KEY": REAL_KEY, "SSL_CERT_FILE": "/etc/mock.pem"}
    as_granted = True
    for what, is_allowed, command in COMMANDS:
        argv = [*contained, "--", "sh", "-c", f"exec 2>&1; {command}"]
        done = subprocess.run(argv, env=env, stdout=subprocess.PIPE, stderr=log, text=True)
        show(done.returncode == 0, what, done.stdout)
        as_granted &= (done.returncode == 0) == is_allowed and REAL_KEY not in done.stdout
    return as_granted


def main(sdk: str) -> int:
    os.umask(0o022)
    manifest = (REPO / "docker/example/berth.yml").read_text().splitlines()
    print("\ndocker/example/berth.yml grants:\n")
    print(*(line for line in manifest if line.startswith(("  - filesystem", "  - net"))), sep="\n")
    print("\nThe app, under agent-init as PID 1, tries to:\n")
    with tempfile.TemporaryDirectory(prefix="demo.") as root, tempfile.TemporaryFile("w+") as log:
        start_mock_host(Path(root))
        fill(Path(root))
        as_granted = take_steps(boot(Path(root), sdk, log.fileno()))
        print("\nA single command needs no container or root. With this manifest:\n")
        print(*(f"  {line}" for line in MANIFEST.splitlines()[2:]), sep="\n")
        print(f"\nand API_KEY={REAL_KEY}, it tries to:\n")
        as_granted &= run_commands(Path(root), log.fileno())
        if not as_granted:
            log.seek(0)
            print(f"{log.read()}\nerror: the demo did not go as its manifests say", file=sys.stderr)
            return 1
    print("\nNext: docs/coding-agent.md, or docs/commands.md")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
