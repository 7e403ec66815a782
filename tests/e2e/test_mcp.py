"""The configuration in docs/mcp.md, with a real server and client."""

import json
import re

import pytest

from harness import REPO
from harness.tools import HOME, PROJECT, Laptop

CLIENT = """
import asyncio, json, sys
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

async def main():
    server = StdioServerParameters(**json.loads(sys.argv[1]))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        for repository in sys.argv[2:]:
            arguments = {"repo_path": repository, "branch_name": "made"}
            result = await session.call_tool("git_create_branch", arguments)
            print(result.model_dump(by_alias=True)["isError"])

asyncio.run(main())
"""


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
