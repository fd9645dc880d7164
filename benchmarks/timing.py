"""Measure a job's time and peak memory beside its peer's. The memory figures need Linux."""

import multiprocessing
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

_MEASURE_SCRIPT = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss / 2**20}")
sys.exit(status != 0)
"""


@dataclass(frozen=True, order=True)
class ResourceUsage:
    seconds: float
    memory: float
    """Peak GiB: of the whole process for a command, and what it adds for a call."""

    def divide_time(self, repeats: float) -> ResourceUsage:
        return replace(self, seconds=self.seconds / repeats)


@dataclass(frozen=True)
class Comparison:
    job: str
    ours: ResourceUsage
    peer: str = ""
    theirs: ResourceUsage | None = None
    remark: str = ""

    def to_row(self) -> dict[str, str]:
        """Return the cells of `docs/speed.csv`."""
        row = dict.fromkeys(["peer_seconds", "peer_gib", "ratio"], "")
        if self.theirs:
            ratio = self.theirs.seconds / self.ours.seconds
            row["peer_seconds"] = f"{self.theirs.seconds:.3g}"
            row["peer_gib"] = f"{self.theirs.memory:.2f}"
            row["ratio"] = f"{ratio:.{1 if ratio >= 1 else 2}f}"
        return {
            "job": self.job.replace("`", ""),
            "seconds": f"{self.ours.seconds:.3g}",
            "gib": f"{self.ours.memory:.2f}",
            "peer": self.peer.replace("`", ""),
            **row,
            "remark": self.remark,
            "python": ".".join(platform.python_version_tuple()[:2]),
        }


def _read_memory(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def measure_call[T](function: Callable[[], T], runs: int = 5) -> tuple[ResourceUsage, T]:
    """Return the shortest time and the peak memory of `runs` calls, and the result."""
    times, before = [], _read_memory("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # Forget the earlier peak.
    for _ in range(runs):
        result = None
        time.sleep(0.2)  # Let the last run's worker threads go idle.
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return ResourceUsage(min(times), max(0, _read_memory("VmHWM") - before)), result


def measure_alternately(
    *jobs: Callable[[], tuple[ResourceUsage, object]], runs: int = 2
) -> list[ResourceUsage]:
    """Return each job's fastest run. They take turns, as a machine's speed can drift."""
    rounds = [[job()[0] for job in jobs] for _ in range(runs)]
    return [*map(min, zip(*rounds, strict=True))]


def run_in_subprocess[T](function: Callable[..., T], *arguments: object) -> T:
    """Call `function` in a fresh process, so that its memory is released."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_process(*arguments: object, runs: int = 1) -> tuple[ResourceUsage, str]:
    """Return the usage of the fastest of `runs` processes, and its output."""
    costs = []
    for _ in range(runs):
        with tempfile.NamedTemporaryFile("r") as usage_file:
            # A small process starts it, as a child's peak memory begins at its parent's.
            line = [sys.executable, "-c", _MEASURE_SCRIPT, usage_file.name, *map(str, arguments)]
            completed = subprocess.run(line, capture_output=True, text=True, check=False)
            if completed.returncode:
                raise RuntimeError(f"{arguments} failed:\n{completed.stderr[-2000:]}")
            costs.append(ResourceUsage(*map(float, usage_file.read().split())))
    return min(costs), completed.stdout


def measure_python(*arguments: object, runs: int = 1) -> tuple[ResourceUsage, str]:
    return measure_process(sys.executable, *arguments, runs=runs)


def measure_cli(*arguments: object, runs: int = 1) -> tuple[ResourceUsage, str]:
    return measure_python("-m", "loanwright", *arguments, runs=runs)
