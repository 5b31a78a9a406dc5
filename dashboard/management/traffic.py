"""The flags by which `check`, `size` and `tune` get their traffic and their goals."""

from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.http import Http404

from dashboard import times
from dashboard.access.reader import Reader
from dashboard.access.viewer import SeveralPools
from dashboard.forms import asked_moment
from dashboard.management import files, remarks, snapshots
from dashboard.options import SourceOptions
from dashboard.sources import connect
from dashboard.sources.recording import Recording
from dashboard.whatif.traffic import USUAL_SINCE, of_pool, unreadable
from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import Goal
from flowcontrol.forecast import workload_files
from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif import traffic
from flowcontrol.whatif.traffic import Traffic
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey

_SAVED_MARK = "Estimated from"
_POOL_FLAGS = ("since", "at", "save_workload")


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--goal", action="append", default=[], help="as --goal=100:ttft_p95=1s or --goal=-10:lost=1%%; repeatable"
    )
    parser.add_argument("--workload", type=Path, metavar="FILE", help="the model servers and their traffic")
    parser.add_argument(
        "--pool", metavar="[CLUSTER/]NS/NAME", help="use this pool's real traffic, in place of --workload"
    )
    parser.add_argument(
        "--since", metavar="LENGTH", help=f"how far back (default {USUAL_SINCE}); the busiest 30 minutes are used"
    )
    parser.add_argument("--at", metavar="TIME", help="where that range ends, in RFC 3339 or Unix seconds (default now)")
    parser.add_argument("--save-workload", type=Path, metavar="FILE", help="write the pool's traffic as a workload")
    SourceOptions.add_flags(parser)


def load(flags: Mapping[str, Any]) -> tuple[Traffic, tuple[Goal, ...]]:
    """The traffic, and the pool's goals with the typed ones laid over them. Raises CannotTell if it cannot be read."""
    typed = typed_goals(flags)
    if flags["workload"]:
        return traffic.of_workload(read_workload(flags), flags["workload"].name, typed), typed
    try:
        found = _of_pool(flags)
    except Unavailable as error:
        raise unreadable(flags["pool"], error) from None
    # A file could not say that its forecasts mislead.
    if flags["save_workload"] and not found.cannot_tell:
        _save(found, flags["save_workload"])
    return found, goals.overridden(found.goals, typed)


def typed_goals(flags: Mapping[str, Any]) -> tuple[Goal, ...]:
    """Also checks that the flags name one kind of traffic."""
    try:
        typed = goals.parse_all(flags["goal"])
    except BadInput as error:
        raise BadInput(f"--goal: {error}") from None
    if bool(flags["workload"]) == bool(flags["pool"]):
        raise BadInput("give either --workload FILE, or --pool NS/NAME")
    return typed


def read_workload(flags: Mapping[str, Any]) -> Workload:
    for name in _POOL_FLAGS:
        if flags[name]:
            raise BadInput(f"--{name.replace('_', '-')} goes with --pool, not with --workload")
    try:
        return workload_files.read(flags["workload"])
    except WorkloadError as error:
        raise BadInput(error) from None


def _of_pool(flags: Mapping[str, Any]) -> Traffic:
    asked = PoolKey.parse(flags["pool"])
    if not asked.namespace or not asked.name:
        raise BadInput(f"--pool: {flags['pool']!r} is not of the form NAMESPACE/NAME")
    length = times.parse_span(flags["since"] or USUAL_SINCE)
    try:
        reader, now = _open(flags, asked)
        end = asked_moment(flags) or now
        pool = reader.pool(reader.key(asked.namespace, asked.name))
        return of_pool(reader, pool, flags["pool"], times.checked_range(end - length, end), now)
    except SeveralPools as error:
        raise BadInput(f"--pool: {error}, as in --pool {error.keys[0]}") from None
    except Http404:
        raise BadInput(f"--pool: there is no pool {flags['pool']}") from None


def _open(flags: Mapping[str, Any], asked: PoolKey) -> tuple[Reader, float]:
    """A reader of the pool's cluster, and its present time."""
    clusters = connect.open_sources(SourceOptions.load(flags))
    clusters = [each for each in clusters if asked.cluster in ("", each.source.name)]
    if not clusters:
        raise BadInput(f"--pool: there is no cluster {asked.cluster}")
    at = asked_moment(flags)
    fleet = snapshots.read(clusters, at)
    # A cluster that cannot be read may hold the pool that is meant.
    if failures := remarks.failures(fleet):
        if len(clusters) > 1:
            failures.append("To use the pool of a cluster that can be read, give --pool CLUSTER/NS/NAME.")
        raise Unavailable("\n".join(failures))
    reader = snapshots.viewer(clusters, fleet).reader_of(asked)
    if fleet.clusters[reader.cluster].sources.prometheus.state == "unconfigured":
        raise BadInput("--pool needs Prometheus; give --prometheus-url or --prometheus-service")
    source = next(source for source, _ in clusters if source.name == reader.cluster)
    return reader, source.capture.end if isinstance(source, Recording) else source.now()


def _save(found: Traffic, path: Path) -> None:
    comments = [f"{_SAVED_MARK} {found.origin}.", *found.notes]
    if found.goals:
        comments.append(f"The pool's goals: --goal={','.join(map(str, found.goals))}")
    header = "".join(f"# {' '.join(comment.split())}\n" for comment in comments)
    try:
        if path.is_file() and not _was_saved_here(path):
            raise BadInput(f"--save-workload: {path} exists and is no saved estimate; remove it, or give another name")
        files.write_whole(path, (header + workload_files.as_text(found.workload)).encode())
    except OSError as error:
        raise BadInput(f"{path} was not written: {error.strerror}") from None


def _was_saved_here(path: Path) -> bool:
    mark = f"# {_SAVED_MARK}".encode()
    with path.open("rb") as file:
        return file.read(len(mark)) == mark
