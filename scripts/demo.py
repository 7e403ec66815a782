"""The part of scripts/demo that runs as root, in a network namespace of its own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
MOCK_ADDRESS = "198.18.0.1"

# What is tried, whether berth.yml allows it, and the call that tries it.
STEPS: list[tuple[str, bool, str, dict[str, str]]] = [
    ("write /workspace/note", True, "write_file", {"path": "/workspace/note", "text": "hello"}),
    ("write /tmp/note, in a 1777 folder", False, "write_file", {"path": "/tmp/note", "text": "hi"}),
    ("publish an event on the bus", True, "publish", {"text": "hello"}),
    ("receive it on another connection", True, "receive", {}),
    ("fetch http://example.com/", True, "fetch", {"url": "http://example.com/"}),
    ("fetch http://example.org/", False, "fetch", {"url": "http://example.org/"}),
]


class MockHost(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"a mock page")

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def start_mock_host(root: Path) -> None:
    """One server on this namespace's loopback device answers to both names."""
    script = f"link set lo up\naddress add {MOCK_ADDRESS}/32 dev lo\n"
    subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)
    (root / "etc").mkdir(mode=0o755)
    (root / "etc/hosts").write_text(f"{MOCK_ADDRESS} example.com example.org\n")
    server = HTTPServer((MOCK_ADDRESS, 80), MockHost)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def boot(root: Path, sdk: str, log: int) -> subprocess.Popen[str]:
    shutil.copytree(REPO / "docker/example", root / "app", copy_function=shutil.copyfile)
    for folder in (root, root / "app", root / "app/src"):
        folder.chmod(0o755)
    container = [f"{REPO}/scripts/throwaway", "-n", f"/proc/{os.getpid()}/ns/net", "-w", "/app"]
    container += ["-b", f"{sdk}:/opt/venv:ro"]
    (root / "local/bin").mkdir(parents=True)
    shutil.copyfile(REPO / "build/agent-init", root / "local/bin/agent-init")
    (root / "local/bin/agent-init").chmod(0o755)

    # The broker dials a private address, such as the mock's, only where that is granted.
    return subprocess.Popen(
        [*container, str(root), "agent-init", "--allow", f"network:private:{MOCK_ADDRESS}/32"],
        env={"PATH": "/opt/venv/bin:/usr/local/bin:/usr/bin"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    )


def take_steps(app: subprocess.Popen[str]) -> bool:
    """Prints each outcome, and returns whether all were what berth.yml says."""
    requests = [{"id": what, "export": name, "input": given} for what, _, name, given in STEPS]
    output, _ = app.communicate("".join(json.dumps(request) + "\n" for request in requests))
    replies = [json.loads(line) for line in output.splitlines()]
    for reply in replies:
        if "error" in reply:
            print(f"  refused  {reply['id']:34} {reply['error']}")
        else:
            result = json.dumps(reply["result"]) if reply["result"] else ""
            print(f"  allowed  {reply['id']:34} {result}".rstrip())
    outcomes = ["error" not in reply for reply in replies]
    return app.returncode == 0 and outcomes == [allowed for _, allowed, _, _ in STEPS]


def main(sdk: str) -> int:
    os.umask(0o022)
    manifest = (REPO / "docker/example/berth.yml").read_text().splitlines()
    print("\ndocker/example/berth.yml grants:\n")
    print(*(line for line in manifest if line.startswith(("  - filesystem", "  - net"))), sep="\n")
    print("\nThe app, under agent-init as PID 1, tries to:\n")
    with tempfile.TemporaryDirectory(prefix="demo.") as root, tempfile.TemporaryFile("w+") as log:
        start_mock_host(Path(root))
        as_granted = take_steps(boot(Path(root), sdk, log.fileno()))
        if not as_granted:
            log.seek(0)
            print(f"{log.read()}\nerror: the demo did not go as berth.yml says", file=sys.stderr)
            return 1
    print("\nNext: docs/getting-started.md")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
