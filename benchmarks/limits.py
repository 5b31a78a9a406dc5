"""Files just within and just past each limit, under `ulimit -v` of 1 GB. Run it with `python -m benchmarks.limits`."""

import argparse
import gzip
import itertools
import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.fleet import report
from flowcontrol.captures.capture import MAX_BYTES
from flowcontrol.forecast.clients import MAX_LEVELS
from flowcontrol.forecast.limits import MAX_REQUESTS
from tests.lab import manifests
from tests.lab.poolwatch import MANAGE, Server, environment
from tests.lab.processes import ROOT

LIMITED = ["bash", "-c", 'ulimit -v 1000000; exec "$@"', "bash", *map(str, MANAGE)]
SEED = json.loads(gzip.decompress((ROOT / "tests/flowcontrol/version-1.capture").read_bytes()))
HOLE = "<hole>"
ROWS = 2880


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def write_capture(path, document, pieces, size):
    """The document, with as many pieces in place of its HOLE as make it nearly `size` bytes."""
    head, tail = compact(document).split(compact(HOLE))
    room = size - len(head) - len(tail)
    with gzip.open(path, "wt", 1) as file:
        file.write(head + (first := next(pieces)))
        room -= len(first)
        for piece in pieces:
            if (room := room - len(piece) - 1) < 0:
                break
            file.write("," + piece)
        file.write(tail)


def with_table(table):
    return SEED | {"fine": SEED["fine"] | {"tables": [*SEED["fine"]["tables"], table]}}


def many_tables():
    """The seed's tables for ever more pods, no two columns alike."""
    chance = random.Random(1)

    def tables():
        for pod in itertools.count():
            for table in SEED["fine"]["tables"]:
                columns = [[key, [chance.randrange(10**6) / 10, *values[1:]]] for key, values in table["columns"]]
                times = [each - pod / 10**6 for each in table["times"]]
                yield compact(
                    table | {"namespace": f"team-{pod // 10}", "pod": f"pod-{pod}", "times": times, "columns": columns}
                )

    return with_table(HOLE), tables()


def one_huge_table():
    """Of the shortest numbers that Poolwatch writes, which take twice the room in memory."""
    chance = random.Random(1)
    digits = ",".join(f"{chance.randrange(10)}.0" for _ in range(100 * ROWS))
    starts = (4 * chance.randrange(99 * ROWS) for _ in itertools.count())
    columns = (f'[["queued","{n}"],[{digits[start : start + 4 * ROWS - 1]}]]' for n, start in enumerate(starts))
    times = [SEED["end"] - 5 * row for row in reversed(range(ROWS))]
    table = {"namespace": "other", "pod": "other", "name": "queue", "times": times, "columns": [HOLE]}
    return with_table(table), columns


def many_entries(pods=2):
    """In each entry one pod has changed."""
    timeline = SEED["pools"][0]
    facts = timeline["latest"]
    listed = [facts["pods"][0] | {"name": f"pod-{index}"} for index in range(pods)]

    def entries():
        for index in itertools.count():
            start = SEED["start"] + index / 1000
            listed[index % pods] = listed[index % pods] | {"ready_changed": start}
            yield compact({"start": start, "end": start + 0.001, "facts": facts | {"pods": listed}})

    return SEED | {"pools": [timeline | {"entries": [HOLE]}]}, entries()


def long_configs():
    """Each entry has a config of its own, nearly as long as one can be."""
    timeline = SEED["pools"][0]
    texts = (f"# {index}{'.' * 1_000_000}" for index in itertools.count())
    entry = {"start": SEED["start"] - 2, "end": SEED["start"] - 1}
    entries = (compact(entry | {"facts": timeline["latest"] | {"supplied_config": text}}) for text in texts)
    return SEED | {"pools": [timeline | {"entries": [HOLE]}]}, entries


CAPTURES = {
    "many tables": (many_tables, MAX_BYTES),
    "one huge table": (one_huge_table, MAX_BYTES),
    "many entries": (many_entries, MAX_BYTES),
    "entries of 500 pods": (lambda: many_entries(500), MAX_BYTES),
    "long configs": (long_configs, MAX_BYTES),
    "capture past the limit": (one_huge_table, MAX_BYTES + 100_000),
}
TRACE = "second,priority,service_seconds,tenant,prompt_tokens,output_tokens", "{0}.5,0,0.01,tenant-{1},1500,300"
CLIENTS = "second,priority,tenant,open_requests", "{0},0,tenant-{1},0"
TABLES = {
    "longest trace": ("trace", TRACE, MAX_REQUESTS),
    "trace past the limit": ("trace", TRACE, MAX_REQUESTS + 1),
    "trace of 1.9 million rows": ("trace", ("second,priority,service_seconds", "{0}.5,0,0.01"), 1_900_000),
    "trace with too many tenants at its end": ("trace", TRACE, MAX_REQUESTS - 1000),
    "clients past the limit": ("clients", CLIENTS, MAX_LEVELS + 1),
}


def run(title, folder, *arguments):
    began = time.monotonic()
    command = [*LIMITED, *map(str, arguments)]
    with (folder / "errors").open("w") as errors:
        child = subprocess.Popen(command, env=environment(folder), stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
    figures = {
        "exit": os.waitstatus_to_exitcode(status),
        "seconds": round(time.monotonic() - began, 1),
        "CPU-s": round(usage.ru_utime + usage.ru_stime, 1),
        "MB": usage.ru_maxrss // 1000,
        "says": repr((folder / "errors").read_text().strip()[-110:]),
    }
    report(f"{title}, {arguments[0]}", figures)
    return status == 0


def serve(title, folder, path):
    facts = SEED["pools"][0]["latest"]
    pool = f"/pools/{facts['namespace']}/{facts['name']}/"
    with Server(folder, "--capture", path, program=[*LIMITED, "serve"]) as server:
        statuses = [server.get(page).status_code for page in ("/", pool, "/api/v1/pools")]
        reserved = psutil.Process(server.child.pid).memory_info().vms
    report(f"{title}, serve", {"pages": statuses, "MB of address space": reserved // 10**6})


def measure_capture(title, folder):
    shape, size = CAPTURES[title]
    path = folder / f"{title}.capture"
    if not path.exists():
        write_capture(path, *shape(), size)
    if run(title, folder, "status", "--capture", path):
        serve(title, folder, path)


def measure_table(title, folder):
    key, (header, row), count = TABLES[title]
    with (folder / "rows.csv").open("w") as file:
        print(header, file=file)
        file.writelines(row.format(index // 100, index % 100) + "\n" for index in range(count))
        if title.endswith("at its end"):
            file.writelines(row.format(count // 100, tenant) + "\n" for tenant in range(100, 1100))
    (folder / "config.yaml").write_text(manifests.HOLDBACK)
    (folder / "load.yaml").write_text(f"endpoints: 4\nslots: 16\n{key}: rows.csv\n")
    run(title, folder, "forecast", folder / "config.yaml", "--workload", folder / "load.yaml", "--seeds", 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[*CAPTURES, *TABLES])
    parser.add_argument("--keep", type=Path, help="a folder in which the captures are kept for the next run")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for title in flags.only or [*CAPTURES, *TABLES]:
            measure = measure_capture if title in CAPTURES else measure_table
            measure(title, flags.keep or Path(scratch))


if __name__ == "__main__":
    main()
