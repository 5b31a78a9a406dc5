"""The least that delivery can cost: a bare `websockets` broadcast of recorded messages, on the same event loop."""

import asyncio
import itertools
import json
import sys
from pathlib import Path

import uvloop
from websockets.asyncio.server import broadcast, serve


async def main(port, messages, pause):
    async with serve(lambda connection: connection.wait_closed(), "127.0.0.1", port, backlog=2048) as server:
        for message in itertools.islice(itertools.cycle(messages), 10_000):
            await asyncio.sleep(pause)
            broadcast(server.connections, message)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text()), float(sys.argv[3])))
