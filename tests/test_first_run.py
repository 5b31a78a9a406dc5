"""A first run that is interrupted leaves what the next run can finish."""

import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from tests.lab.poolwatch import environment, run
from tests.lab.postgres import running_postgres
from tests.lab.processes import ROOT, eventually

PACKAGES = ".venv/lib/*/site-packages"
PREPARE = "from dashboard.record import database; database.prepare()"
DIE_BEFORE_A_MIGRATION_IS_NOTED = """
import os
from django.db.migrations.recorder import MigrationRecorder
MigrationRecorder.record_applied = lambda *_: os._exit(9)
"""


def write_wheel(file):
    """Its metadata comes first, and its module after enough files that there is time to interrupt."""
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr("slow-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: slow\nVersion: 1\n")
        wheel.writestr("slow-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("slow-1.dist-info/RECORD", "")
        for number in range(3000):
            wheel.writestr(f"slow_data/{number}", "")
        wheel.writestr("slow.py", "print('started')")


@pytest.fixture
def checkout(tmp_path):
    """The real scripts, around a program that needs one local package."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    write_wheel(tmp_path / "slow-1-py3-none-any.whl")
    (tmp_path / "requirements.txt").write_text("--no-index\n--find-links .\nslow\n")
    (tmp_path / "manage.py").write_text("import slow")
    return tmp_path


def start(checkout, *command):
    path = os.pathsep.join([str(checkout), f"{sys.base_prefix}/bin", os.environ["PATH"]])
    return subprocess.Popen(
        command or [checkout / "scripts/run"],
        cwd=checkout,
        env=environment(
            checkout, PATH=path, POOLWATCH_TOOLS=str(checkout / "tools"), PIP_DISABLE_PIP_VERSION_CHECK="1"
        ),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell's background jobs inherit the signal as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.slow
def test_ctrl_c_at_each_stage_of_the_install_is_mended_and_a_whole_install_is_left_alone(checkout):
    for sign in (".venv/bin/python", f"{PACKAGES}/pip/_internal", f"{PACKAGES}/slow_data"):
        script = start(checkout)
        while not any(checkout.glob(sign)):
            assert script.poll() is None, script.stdout.read()
            time.sleep(0.002)
        os.killpg(script.pid, signal.SIGINT)
        script.communicate()
    assert start(checkout).communicate()[0].endswith("started\n")
    assert start(checkout).communicate()[0] == "started\n"


def test_an_installer_that_ends_well_after_ctrl_c_does_not_count_as_finished(checkout):
    installer = checkout / "micromamba"
    installer.write_text("#!/bin/sh\ntrap 'exit 0' INT\ntouch began\nwhile sleep 0.05; do :; done\n")
    installer.chmod(0o755)
    script = start(checkout, "bash", "-ec", "source scripts/environment; server_tools")
    eventually((checkout / "began").exists)
    os.killpg(script.pid, signal.SIGINT)
    script.communicate()
    assert script.returncode == 130
    assert not (checkout / "tools/installed").exists()


def assert_an_interrupted_migration_is_made_again(folder, **env):
    assert run(folder, "shell", "--command", DIE_BEFORE_A_MIGRATION_IS_NOTED + PREPARE, **env).returncode == 9
    key = (folder / "data/secret-key").read_text()
    done = run(folder, "shell", "--command", f"{PREPARE}; assert database.is_migrated()", **env)
    assert done.returncode == 0, done.stderr
    assert (folder / "data/secret-key").read_text() == key


def test_an_interrupted_migration_of_sqlite_is_made_again(tmp_path):
    assert_an_interrupted_migration_is_made_again(tmp_path)


def test_an_interrupted_migration_of_postgresql_is_made_again(tmp_path):
    with running_postgres() as postgres:
        assert_an_interrupted_migration_is_made_again(tmp_path, DATABASE_URL=postgres.url)
