"""Runs a job in a child process, which dies with the request that started it."""

import asyncio
import contextlib
import os
import pickle
import sys
from collections.abc import AsyncGenerator
from subprocess import PIPE

from flowcontrol.whatif import worker
from flowcontrol.whatif.worker import Job, Result


async def run(job: Job) -> AsyncGenerator[float | Result]:
    """Shares done, then the result."""
    child = await asyncio.create_subprocess_exec(
        sys.executable,
        "-c",
        f"from {worker.__name__} import main; main()",
        stdin=PIPE,
        stdout=PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    try:
        assert child.stdin and child.stdout
        child.stdin.write(pickle.dumps(job))
        message: float | Result = 0.0
        while isinstance(message, float):
            (length,) = worker.LENGTH.unpack(await child.stdout.readexactly(worker.LENGTH.size))
            message = pickle.loads(await child.stdout.readexactly(length))
            yield message
    except asyncio.IncompleteReadError:
        yield f"it failed, or ran past its limit of {worker.LONGEST_SECONDS} s; try a shorter range or less traffic"
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
