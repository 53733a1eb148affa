"""Asks and collects with the official MCP SDK. Arguments: the loopvault program, and the address of /mcp."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client


async def exchange(name, transport):
    async with transport as streams, ClientSession(streams[0], streams[1]) as session:
        await session.initialize()
        tools = [tool.name for tool in (await session.list_tools()).tools]
        assert tools == ["ask", "collect", "report", "handoff"], tools

        async def call(tool, **arguments):
            return json.loads((await session.call_tool(tool, arguments)).content[0].text)

        asked = await call("ask", question="Go on?", options=["Yes", "No"], key=name)
        (card,) = Path("Inbox/Cards").glob(f"*{asked['id']}.md")
        card.write_text(card.read_text().replace("[ ] Yes", "[x] Yes"))
        collected = await call("collect", key=name)
        print(f"{name}: {asked['status']} {collected['status']} {collected['choice']}")


async def main():
    program, url = sys.argv[1:]
    await exchange("stdio", stdio_client(StdioServerParameters(command=program, args=["mcp"], env=dict(os.environ))))
    async with create_mcp_http_client(headers={"Authorization": f"Bearer {os.environ['TOKEN']}"}) as http:
        await exchange("http", streamable_http_client(url, http_client=http))


asyncio.run(main())
