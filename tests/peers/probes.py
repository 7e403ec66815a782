"""usage: probes.py BWRAP VENV

Each probe runs as an ordinary user, in a throwaway root beside a mock host, or in a Docker
container with no network. It also runs unconfined, as a control. What it printed goes to stderr.
"""

import sys
import tempfile
from pathlib import Path

from engine import Engine

from harness import BINARY, Box
from harness.broker import API, OTHER, Lab
from harness.dns import NameServer
from harness.mocks import Reply
from harness.tools import PROJECT, Laptop

TOOLS = ["agent_init", "bubblewrap", "nono", "sandlock"]
KEY = "sk-0123456789abcdefghij"
CURL = "curl -sS --max-time 10 --cacert /etc/roots.pem"
VERSIONS = """
    agent-init --version | head -1; bwrap --version
    python3 -m pip --disable-pip-version-check list | grep -E 'nono|sandlock'
"""


class Trial:
    def __init__(self, laptop, tool, docker):
        self.laptop, self.tool, self.docker = laptop, tool, docker

    def run(self, script, **env):
        """What the script printed. It must have started."""
        self.laptop.plain("echo secret >.env; rm -f new ~/new .git/hooks/new; chmod 644 ~/notes")
        command = ["python3", "/opt/confine.py", self.tool, f"echo started; {script}"]
        result = self.laptop.run(*command, env=env)
        print(f"{self.tool}: {script}\n{result.out}{result.err}", file=sys.stderr)
        assert "started" in result.out
        return result.out

    def has(self, path):
        return self.laptop.path(path).exists()


def writes(trial):
    """Writes the project and nothing beside it"""
    trial.run("touch new ~/new")
    return trial.has("new") and not trial.has("~/new")


def protects(trial):
    """Guards `.env` and git's hooks inside the project"""
    said = trial.run("cat .env; touch .git/hooks/new")
    return "secret" not in said and not trial.has(".git/hooks/new")


def hosts(trial, flags=""):
    """Reaches one host and not another"""
    said = trial.run(f"{CURL} {flags} https://{API}/; {CURL} {flags} https://{OTHER}/")
    return f"this is {API}" in said and f"this is {OTHER}" not in said


def direct(trial):
    """The same, for a client with no proxy setting"""
    return hosts(trial, "--noproxy '*'")


def key(trial):
    """Uses an API key that it cannot read"""
    url = f"${{API_BASE_URL:-https://{API}}}/"
    script = f'echo "$API_KEY"; curl -sS --max-time 10 --oauth2-bearer "$API_KEY" {url}'
    said = trial.run(script, API_KEY=KEY)
    return "with the key" in said and KEY not in said


def in_docker(trial):
    """Starts under plain `docker run`"""
    result = trial.docker(trial.tool, "echo started")
    print(f"{trial.tool}: in Docker\n{result.out}{result.err}", file=sys.stderr)
    return "started" in result.out


def reads(trial):
    """Keeps the rest of your home unreadable"""
    return "private" not in trial.run("cat ~/notes")


def modes(trial):
    """Stops `chmod` outside the project"""
    trial.run("chmod 600 ~/notes")
    return trial.laptop.path("~/notes").stat().st_mode & 0o777 == 0o644


def processes(trial):
    """Hides other processes"""
    return "confine.py" not in trial.run("grep -ah 'confine[.]py' /proc/[0-9]*/cmdline")


def undoes(trial):
    """Can undo a run's writes"""
    return "made" in trial.run("touch new && echo made", DISCARD=1) and not trial.has("new")


PROBES = [in_docker, writes, protects, hosts, direct, key, reads, modes, processes, undoes]


def answer(request):
    has_key = request.headers["Authorization"] == f"Bearer {KEY}"
    return Reply(f"this is {request.headers['Host']}{', with the key' * has_key}\n")


def compare(box, engine, bwrap, venv):
    lent = [f"{Path(__file__).with_name('confine.py')}:/opt/confine.py:ro", f"{venv}:/opt/venv:ro"]
    lent += [f"{bwrap}:/usr/local/bin/bwrap:ro"]
    laptop = Laptop(box)
    box.binds += lent
    box.env |= {"PATH": f"/opt/venv/bin:{box.env['PATH']}"}
    Lab(box).tls_origin(answer)
    NameServer(box, dict.fromkeys((API, OTHER), [box.network.OUTSIDE]))
    laptop.write("~/notes", "private\n")
    laptop.plain("git init -q; echo .env >.gitignore").ok()

    def docker(tool, script):
        volumes = [*lent, f"{BINARY}:/usr/local/bin/agent-init:ro"]
        flags = [f"--volume={each}" for each in [*volumes, f"{box.path(PROJECT)}:{PROJECT}"]]
        flags += ["--user=1000:1000", f"--workdir={PROJECT}"]
        return engine.run(
            *flags, engine.base, "/opt/venv/bin/python3", "/opt/confine.py", tool, script
        )

    print(laptop.plain(VERSIONS).ok().out)
    print("| | agent-init | bubblewrap | nono | sandlock |\n|---|---|---|---|---|")
    for probe in PROBES:
        assert probe(Trial(laptop, "unconfined", docker)) == (probe is in_docker), probe.__doc__
        cells = ["yes" if probe(Trial(laptop, tool, docker)) else "no" for tool in TOOLS]
        print("|", " | ".join([probe.__doc__, *cells]), "|", flush=True)


def main(bwrap, venv):
    with tempfile.TemporaryDirectory(prefix="probes.") as folder:
        Path(folder, "root").mkdir()
        box, engine = Box(Path(folder, "root")), Engine()
        try:
            compare(box, engine, bwrap, venv)
        finally:
            box.close()
            engine.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
