"""Uses `maraging-loop mcp` through the official client, and prints what it saw as JSON.

Usage: mcp_client.py PROGRAM KERNEL_TEXT
"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def main(program: str, kernel: str) -> None:
    server = StdioServerParameters(command=program, args=["mcp", "--expect", "hello"])
    async with Client(server) as client:
        tools = await client.list_tools()
        calls = [
            ("write_file", {"why": "greet", "filename": "kernel.c", "text": kernel}),
            ("look", {}),
            ("write_file", {"why": "stray", "filename": "../a.c", "text": ""}),
            ("finish", {"answer": "done"}),
        ]
        results = [await client.call_tool(name, arguments) for name, arguments in calls]
        seen = {
            "instructions": client.instructions,
            "tools": [tool.name for tool in tools.tools],
            "results": [result.model_dump(mode="json", by_alias=True) for result in results],
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
