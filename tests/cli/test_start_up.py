"""A command imports only what its job needs."""

import subprocess
import sys

import pytest

SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from loanwright.cli import main
main()
"""


@pytest.mark.parametrize("command", [["inspect"], ["validate", "--score=points"]])
def test_a_command_given_no_model_imports_none(command, tmp_path):
    rows = (f"{600 + row % 7},{int(row % 5 == 0)}" for row in range(200))
    (path := tmp_path / "scores.csv").write_text("\n".join(["points,bad", *rows]))
    line = [sys.executable, "-c", SCRIPT, *command, path, "--json"]
    modules = subprocess.run(line, capture_output=True, text=True, check=True).stderr.split()
    assert "polars" in modules
    assert {"loanwright.credit.model", "numba", "bs4"}.isdisjoint(modules)


def test_a_study_does_not_import_scipy_optimize():
    script = "import sys, loanwright.credit.pipeline; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "scipy.optimize" not in run.stdout.split()
