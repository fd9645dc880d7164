"""The command line. Each command parses its options, calls the library and prints."""

import gc
import io
import sys
from typing import Annotated

import typer

import loanwright
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.cli import (
    calibrate,
    compare,
    demo,
    effect,
    export,
    forecast,
    inspect,
    market,
    monitor,
    pca,
    provision,
    regress,
    score,
    select,
    serve,
    study,
    validate,
    value,
)
from loanwright.cli.output import print_error

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(demo.demo, inspect.inspect, study.study, score.score, export.export, monitor.monitor),
    *(validate.validate, calibrate.calibrate, serve.serve, provision.provision, value.value),
    *(forecast.forecast, effect.effect, regress.regress, select.select, compare.compare, pca.pca),
):
    app.add_typer(command)
app.add_typer(market.app, name="market")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"loanwright {loanwright.__version__}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", help="Print the version.", callback=_print_version, is_eager=True
)


@app.callback()
def _parse_global_options(version: Annotated[bool, _VERSION] = False) -> None:
    """From a lender's raw files to a decision you can defend."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Loading the libraries makes many objects and little garbage, and none matters at the exit.
    gc.set_threshold(1_000_000)
    try:
        app(prog_name="loanwright")
    except LoanwrightError as error:
        print_error(f"Error: {error.format_for_command()}")
        sys.exit(2)
    finally:
        gc.freeze()
