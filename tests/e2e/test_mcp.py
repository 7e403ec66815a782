"""The configuration in docs/mcp.md, with a real server and client."""

import json
import re

import pytest

from harness import REPO
from harness.mcp import CLIENT
from harness.tools import HOME, PROJECT, Laptop


@pytest.mark.tools
@pytest.mark.parametrize("is_sandboxed", [True, False])
def test_the_documented_server_writes_only_in_its_project(box, is_sandboxed):
    laptop = Laptop(box)
    laptop.lend("python/mcp")
    page = (REPO / "docs/mcp.md").read_text().replace("/home/me", HOME)
    documented = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])["mcpServers"][
        "git"
    ]
    server = documented if is_sandboxed else {"command": documented["args"][-1]}
    repositories = (PROJECT, f"{HOME}/other")
    for each in repositories:
        laptop.plain(f"git init -q {each}; git -C {each} commit -q --allow-empty -m one").ok()

    result = laptop.run("python3", "-c", CLIENT, json.dumps(server), *repositories, cwd="/").ok()
    assert result.out.split() == ["False", str(is_sandboxed)]
    made = [box.path(f"{each}/.git/refs/heads/made").exists() for each in repositories]
    assert made == [True, not is_sandboxed]

    laptop.write("~/.config/client/servers.json", "keys")
    prefix = [server["command"], *server["args"][:-1]] if is_sandboxed else []
    read = laptop.run(*prefix, "cat", f"{HOME}/.config/client/servers.json")
    assert read.out == ("" if is_sandboxed else "keys")
