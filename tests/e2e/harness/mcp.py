"""A client from the MCP SDK, which asks a git server for a branch in each repository."""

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
