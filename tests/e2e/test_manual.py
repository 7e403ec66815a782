"""The manual's commands print what it shows, and its links lead somewhere.

docker/test_docker_manual.py follows the pages that need an engine.
"""

import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import REPO, Box, Network
from harness.manual import API_KEY, ON_DOCKER_PAGES, PAGES, Reader, blocks, serve_the_web
from harness.process import PATIENCE
from harness.tools import HOME, Laptop

LAPTOP_PAGES = ["README.md", *(f"docs/{name}.md" for name in ("commands", "formats", "manifest"))]
LAPTOP_PAGES += ["docs/network.md", "docs/security.md"]
FOLLOWED = [*LAPTOP_PAGES, *ON_DOCKER_PAGES, "docs/database.md", "docs/denied.md"]

# Each other block of commands, by its page and a piece of its text, and why it is not run here.
NOT_RUN = {
    ("README.md", "scripts/demo"): "test_demo.py and test_install.py run the first two",
    ("docs/from-berth.md", "BERTH_IMAGE"): "needs an image of Berth's; its test has a stand-in",
    ("docs/install.md", "apt-get install make"): "changes the machine",
    ("docs/install.md", "make test-kernel"): "takes minutes in qemu",
    ("docs/kubernetes.md", "kubectl apply"): "needs a node; tests/platforms applies the same base",
    ("docs/network.md", "certutil"): "test_egress_trust.py runs it, with Chromium",
    ("docs/network.md", "--serve-egress"): "listens on the machine; see test_docker_examples.py",
    ("docs/performance.md", "make bench"): "takes minutes, on an idle machine",
}


def test_every_block_of_commands_is_run_or_listed():
    used = set()
    for page in PAGES:
        for block in blocks(page):
            assert block.language, f"{page}: a block does not name its language:\n{block.text}"
            if block.language == "console" and page in FOLLOWED:
                assert block.text.startswith("$ "), f"{page}: no command in:\n{block.text}"
            elif block.language in ("console", "sh", "bash", "shell"):
                listed = {key for key in NOT_RUN if key[0] == page and key[1] in block.text}
                assert listed, f"{page}: neither run nor in NOT_RUN:\n{block.text}"
                used |= listed
    assert used == set(NOT_RUN)


def prose(path):
    return re.sub(r"(?ms)^```.*?^```$", "", path.read_text())


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_link_and_anchor_resolves():
    broken, linked = [], {REPO / "README.md"}
    for page in PAGES:
        for link in re.findall(r"\]\((?!https://)([^)]*)\)", prose(REPO / page)):
            name, _, anchor = link.partition("#")
            target = ((REPO / page).parent / name).resolve() if name else REPO / page
            linked |= {target} if page == "README.md" else set()
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page}: {link}")
    assert broken == []
    assert [page for page in PAGES if REPO / page not in linked] == []


def test_every_page_that_the_source_names_exists():
    search = ["grep", "-rIohE", r"\bdocs/[A-Za-z-]+\.md", "--exclude-dir=__pycache__"]
    folders = [".github", "Makefile", "bus", "docker", "init", "policy", "scripts", "tests"]
    named = subprocess.run(search + folders, cwd=REPO, capture_output=True, text=True).stdout
    assert named and set(named.split()) - set(PAGES) == set()


@pytest.fixture
def web(box, lab):
    proxy = f"http://{Network.OUTSIDE}:3128"
    box.env |= {"BERTH_EGRESS_UPSTREAM_PROXY": proxy, "OPENAI_API_KEY": API_KEY}
    return serve_the_web(box.network.outside.bind(3128), lab.authority)


@pytest.fixture
def laptop(box):
    """Its project is a repository with a secret."""
    laptop = Laptop(box)
    laptop.write(".env", "SECRET=1\n")
    laptop.plain("git init -q; echo .env >.gitignore; git add .; git commit -qm first").ok()
    return laptop


def reader_at(laptop):
    return Reader(laptop.start("bash"), printed={HOME: "/home/me"}, patience=5 * PATIENCE)


@pytest.mark.parametrize("page", LAPTOP_PAGES)
def test_on_a_laptop(laptop, web, page):
    reader_at(laptop).follow(page, left_out=["sandbox aider"])


@pytest.mark.tools
def test_the_readmes_agent(laptop, web):
    laptop.lend("python/aider")
    reader_at(laptop).follow("README.md")
    assert laptop.path("test_sum.py").read_text() == "assert 1 + 1 == 2\n"


@pytest.mark.tools
def test_the_database(box, laptop):
    if not (servers := sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))):
        pytest.skip("needs PostgreSQL")
    programs = servers[-1].parent
    box.hosts("db.example.com")
    (box.root.parent / "server").mkdir()
    server = Box(box.root.parent / "server")
    server._network = SimpleNamespace(inside=box.network.outside, close=lambda: None)
    server.write("/etc/passwd", box.read("/etc/passwd"))
    script = f"""
        {programs}/initdb --no-sync /tmp/data; echo host all all all trust >/tmp/data/pg_hba.conf
        exec {programs}/postgres -D /tmp/data -h '*' -k /tmp
    """
    box.env["PATH"] = f"{programs}:{box.env['PATH']}"
    try:
        server.start_plain("sh", "-ec", script, user=1000).wait_for("ready to accept connections")
        reader = Reader(laptop.start("bash"), typed={"10.0.0.0/8": f"{Network.OUTSIDE}/32"})
        reader.follow("docs/database.md")
    finally:
        server.close()


def test_a_denial_beside_the_guides_app(box, web):
    box.write("/app/berth.yml", blocks("docs/coding-agent.md", "yaml")[0].text)
    box.mkdir("/workspace", owner=1000)
    booted = box.idle("--manifest", "/app/berth.yml", "--user", "1000", cwd="/workspace")
    Reader(booted.spawn("bash")).follow("docs/denied.md")
