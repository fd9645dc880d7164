"""A failed, interrupted or concurrent run leaves the previous output intact."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loanwright._runtime.outputs.directory import write_output_directory

STORED = Path(__file__).parents[1] / "credit" / "formats" / "3"
BLOCKED_WRITE_SCRIPT = """
import pathlib, sys, time
from loanwright.cli import main
write = pathlib.Path.write_bytes
def write_and_block(path, data):
    write(path, data[:10])
    print("writing", flush=True)
    for _ in range(600):  # A signal that arrives just before a sleep does not end it.
        time.sleep(0.1)
pathlib.Path.write_bytes = write_and_block
main()
"""


@pytest.fixture
def rerun_arguments(flagged, tmp_path):
    flagged(200).write_csv(tmp_path / "loans.csv")
    out = tmp_path / "out"
    write_output_directory(
        out, "regress", dict.fromkeys(["report.html", "results.json"], "previous")
    )
    yield ["regress", tmp_path / "loans.csv", "util ~ age", "--out", out]
    assert [path.read_text() for path in out.iterdir() if not path.name.startswith(".")] == [
        "previous"
    ] * 2


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


def drop_root_capability():
    """Root may write anywhere, so the child gives up that capability."""
    drop_capability, override_permissions = 24, 1
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0) == 0


def assert_write_fails(arguments, preexec_fn):
    command = [sys.executable, "-B", "-m", "loanwright", *arguments]
    process = subprocess.run(
        command, preexec_fn=preexec_fn, capture_output=True, text=True, check=False
    )
    assert process.returncode == 2 and "Cannot write" in process.stderr, process.stderr
    assert "Traceback" not in process.stderr


def test_full_disk_preserves_previous_output(rerun_arguments):
    assert_write_fails(rerun_arguments, limit_file_size)
    assert len(list(rerun_arguments[-1].iterdir())) == 3


def test_read_only_directory_preserves_previous_output(rerun_arguments):
    rerun_arguments[-1].chmod(0o555)
    assert_write_fails(rerun_arguments, drop_root_capability)


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
@pytest.mark.parametrize("fault", [limit_file_size, drop_root_capability])
def test_failed_write_preserves_previous_scores(fault, name, tmp_path):
    (out := tmp_path / name).write_text("previous")
    tmp_path.chmod(0o555 if fault is drop_root_capability else 0o755)
    assert_write_fails(["score", STORED / "model.json", STORED / "scored.csv", "--out", out], fault)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]


def test_full_disk_is_reported_when_scoring_to_stdout():
    assert_write_fails(["score", STORED / "model.json", STORED / "scored.csv"], limit_file_size)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_is_reported_when_exporting_to_stdout():
    def redirect_stdout():
        os.dup2(os.open("/dev/full", os.O_WRONLY), 1)

    assert_write_fails(["export", STORED / "model.json", "--sql=duckdb"], redirect_stdout)


def test_interrupt_during_import_exits_130():
    script = """
import sys
class Interrupt:
    def find_spec(name, *_):
        if name == "typer":
            raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupt)
from loanwright.__main__ import main
main()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (process.returncode, process.stderr) == (130, b"")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_signal_during_write_preserves_previous_output(rerun_arguments, signal_number):
    def restore_sigint():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", BLOCKED_WRITE_SCRIPT, *rerun_arguments],
        preexec_fn=restore_sigint,
        text=True,
        **pipes,
    ) as process:
        assert process.stdout.readline() == "writing\n"
        process.send_signal(signal_number)
        assert "Traceback" not in process.stderr.read() and process.wait() != 0


def test_concurrent_writes_to_one_directory_are_serialised(tmp_path, monkeypatch):
    rename, pauses = Path.replace, iter([0.2])

    def replace_slowly(temporary_path, path):
        rename(temporary_path, path)
        time.sleep(next(pauses, 0))

    monkeypatch.setattr(Path, "replace", replace_slowly)
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda run: write_output_directory(tmp_path, "select", dict.fromkeys("abc", run)),
                "12",
            )
        )
    assert len({path.read_text() for path in tmp_path.glob("[abc]")}) == 1
