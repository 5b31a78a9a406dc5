"""Builds dashboard/demo.capture from recordings of real EPPs.

    K8S_BIN=DIR .venv/bin/python -m scripts.make_demo SHARED_FOLDER

The folder holds recordings/ and lab/replay.py, which needs prometheus and promtool on PATH.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from flowcontrol.captures import capture
from flowcontrol.history.timeline import Entry, Timeline
from pools.facts import GOALS_ANNOTATION

OUTPUT = Path(__file__).resolve().parent.parent / "dashboard/demo.capture"
RECORDINGS = {
    "incident": 175,
    "tenant-flood": 0,
    "slow-pod": 0,
    "backlog-in-engine": 0,
    "config-drift": 0,
    "gate-off": 0,
    "global-queue-full": 0,
    "healthy": 0,
    "holdback-by-value": 0,
    "soft-reflective": 0,
    "stale-endpoints": 0,
    "standby-replicas": 0,
    "limit-lowered": 0,
    "limit-12": 0,
    "prefix-cache-lost": 0,
    "model-missing-on-one-pod": 0,
    "well-scale-up": 0,
}
"""With the seconds to cut from the end, so that the incident is still under way."""
GOALS = {
    "limit-12": {"interactive": "ttft_p95=2s, lost=1%", "batch": "lost=5%"},
    "prefix-cache-lost": {"interactive": "lost=1%"},
    "well-scale-up": {"interactive": "ttft_p95=1s, lost=0.5%", "standard": "lost=1%"},
}
"""By recording and objective. The recordings state none, and these change no series."""


def with_known_objects(timeline: Timeline, end: float) -> Timeline:
    """A recording's objects held from their last change to its end."""
    facts = timeline.latest
    changes = [time for each in facts.replicas for time in (each.started, each.config.changed, each.ready_changed)]
    return replace(timeline, entries=(Entry(max(filter(None, changes)), end, facts),))


def add_goals(objects_file: Path, goals: dict[str, str]) -> None:
    objects = json.loads(objects_file.read_text())
    for each in objects:
        if each["kind"] == "InferenceObjective" and each["metadata"]["name"] in goals:
            each["metadata"].setdefault("annotations", {})[GOALS_ANNOTATION] = goals[each["metadata"]["name"]]
    objects_file.write_text(json.dumps(objects))


def main(shared: Path, work: Path) -> None:
    for name, cut in RECORDINGS.items():
        (recording,) = (shared / "recordings").glob(f"*/{name}/truth.json")
        shutil.copytree(recording.parent, work / name, copy_function=shutil.copyfile)
        truth = json.loads((work / name / "truth.json").read_text())
        (work / name / "truth.json").write_text(json.dumps(truth | {"ends": truth["ends"] - cut}))
        add_goals(work / name / "objects.json", GOALS.get(name, {}))
    replay, state = [sys.executable, shared / "lab/replay.py"], work / "state"
    subprocess.run([*replay, "start", state, *(work / name for name in RECORDINGS)], check=True)
    try:
        end = json.loads((state / "truth.json").read_text())["incident"]["ends"]
        source = ["--kubeconfig", state / "kubeconfig", "--prometheus-url", (state / "prometheus-url").read_text()]
        command = [sys.executable, "manage.py", "capture", *source, "--since=8m", f"--until={end}", "--output", OUTPUT]
        subprocess.run(command, check=True, env=os.environ | {"POOLWATCH_DATA_DIR": str(work)})
    finally:
        subprocess.run([*replay, "stop", state], check=True)
    taken = capture.read(OUTPUT)
    OUTPUT.write_bytes(
        capture.encode(replace(taken, timelines=tuple(with_known_objects(t, end) for t in taken.timelines)))
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
