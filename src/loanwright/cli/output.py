"""Results go to standard output; progress, notes and errors to standard error."""

import errno
import json
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
lazy from tempfile import TemporaryDirectory

lazy from rich.console import Console

from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.progress import Progress
from loanwright.reporting.formatting import escape_controls
lazy from loanwright._runtime.outputs.directory import check_output_directory
lazy from loanwright._runtime.outputs.manifest import get_output_names
lazy from loanwright.reporting.blocks import Page
lazy from loanwright.reporting.result import Result
lazy from loanwright.reporting.terminal import print_page


def print_error(message: str) -> None:
    # One write, so that the lines of concurrent stages do not interleave.
    sys.stderr.write(f"{escape_controls(message)}\n")


def print_summary(page: Page) -> None:
    console = Console()
    console.width = min(console.width, 110) if console.is_terminal else 110
    print_page(page, console)


def print_json(text: str) -> None:
    # Escaped to ASCII, so that it stays valid whatever the terminal's encoding.
    print(json.dumps(json.loads(text), indent=2))


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a callback that shows a spinner in a terminal, or logs each top-level stage."""
    printed_stages = set()

    def log_stage(stage: str) -> None:
        if (top_stage := stage.partition(":")[0]) not in printed_stages:
            printed_stages.add(top_stage)
            print_error(f"{top_stage}...")

    if sys.stderr.isatty():
        with Console(stderr=True).status("Starting") as status:
            yield status.update
    else:
        yield log_stage


def print_raw(lines: Iterable[str]) -> None:
    """Print `lines` as UTF-8 whatever the locale; in a terminal, with control characters
    escaped.
    """
    if sys.stdout.isatty():
        sys.stdout.writelines(map(escape_controls, lines))
        return
    try:
        sys.stdout.buffer.writelines(line.encode() for line in lines)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise LoanwrightError(f"Cannot write the output: {error.strerror}.") from None


@contextmanager
def open_destination(out: Path | None) -> Iterator[Path]:
    """Yield the path to write CSV to. With no `out`, the file is printed once it is complete."""
    if out:
        yield out
        return
    with TemporaryDirectory() as directory:
        yield (draft := Path(directory, "table.csv"))
        with draft.open(encoding="utf-8", newline="") as lines:
            print_raw(lines)


def run_job[Outcome: Result](
    job: partial[Outcome],
    out: Path | None,
    as_json: bool,
    omitted_names: Collection[str] = (),
    command: str | None = None,
) -> Outcome:
    """Run a job that reports its progress, then save and show its result.

    `command` is by default the name of the function that `job` calls. `omitted_names` are the
    files of that command which this run does not write.
    """
    if out:
        command = command or job.func.__name__
        names = [name for name in get_output_names(command) if name not in omitted_names]
        inputs = [
            item
            for argument in (*job.args, *job.keywords.values())
            for item in (argument if isinstance(argument, list) else [argument])
            if isinstance(item, Path)
        ]
        check_output_directory(out, command, names, inputs)
    backup_directory = None
    with show_progress() as progress:
        result = job(progress=progress)
        if out:
            progress("Writing the report")
            backup_directory = result.save(out)
    if backup_directory:
        print_error(
            f"The earlier files could not be checked for edits, and are in {backup_directory}."
        )
    if as_json:
        print_json(result.to_json())
        return result
    print_summary(result.build_summary())
    print_error(
        f"\nReport: {out / 'report.html'}" if out else "\nPass --out DIR to save the report."
    )
    return result
