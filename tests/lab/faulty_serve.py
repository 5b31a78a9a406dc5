"""`poolwatch serve` with a short lease, and with faults that a test turns on through files in the folder given first.

`clock-offset` holds seconds to add to this process's clock. While `hang` exists, the recorder stops at the place that
it names: `step` for between two steps, or `transaction` for just before a commit.
"""

import contextlib
import os
import sys
import time
from pathlib import Path

import django
from django.core.management import execute_from_command_line

from tests.lab.poolwatch import Server
from tests.lab.processes import ROOT


class FaultyServer(Server):
    def __init__(self, folder, *flags, **env):
        super().__init__(folder, *flags, program=[sys.executable, "-m", __name__, folder], cwd=ROOT, **env)

    def set_clock_ahead(self, seconds):
        draft = self.folder / "draft"
        draft.write_text(str(seconds))
        draft.replace(self.folder / "clock-offset")

    @contextlib.contextmanager
    def recorder_hanging(self, place):
        (self.folder / "hang").write_text(place)
        yield
        (self.folder / "hang").unlink()


def _text(file):
    try:
        return file.read_text()
    except FileNotFoundError:
        return ""


def _hanging_after(method, file, place):
    def hanging(*arguments):
        method(*arguments)
        while _text(file) == place:
            time.sleep(0.05)

    return hanging


def _serve(folder, flags):
    real_time = time.time
    time.time = lambda: real_time() + float(_text(folder / "clock-offset") or 0)
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    django.setup()
    from dashboard.record import database, recorder, revisions, writer

    database.LEASE_SECONDS = 4
    revisions.CONFIRM_SECONDS = 1
    recorder.Recorder.step = _hanging_after(recorder.Recorder.step, folder / "hang", "step")
    writer.RecordWriter._confirm = _hanging_after(writer.RecordWriter._confirm, folder / "hang", "transaction")
    execute_from_command_line(["poolwatch", "serve", *flags])


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), sys.argv[2:])
