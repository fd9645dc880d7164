"""`create_app`, and the server that runs it."""

import datetime as dt
import socket
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

lazy import uvicorn
lazy from fastapi import FastAPI

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.files import PathLike
from loanwright._runtime.serialisation import validate_model
from loanwright.credit.scoring.model import ScoringModel
from loanwright.credit.scoring.records import RecordScorer
from loanwright.credit.scoring.stored import resolve_model
from loanwright.io.options import select_options
from loanwright.service.options import ServiceOptions
lazy from loanwright.service.routes import build_app


def create_app(
    model: PathLike | ScoringModel,
    *,
    using: str | None = None,
    returns: str | None = None,
    quantiles: Sequence[int] | None = None,
    months: Sequence[int] | int | None = None,
    only: Sequence[str] | str | None = None,
    reason_codes: bool = False,
    as_of: dt.date | str | None = None,
    trust_scale: bool = False,
    max_batch: int = 10_000,
    max_bytes: int = 2**24,
) -> FastAPI:
    """Create the scoring service of a model, as an ASGI application. It needs the extra `serve`.

    Parameters
    ----------
    model : path or ScoringModel
        The model, or its `model.json`. One that reads histories or related tables is refused.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model. By default, the one that the study selected.
    returns : str, optional
        The return model: "mixture", the default, or the head of a fitted neural network.
    quantiles : list of int, optional
        Percentiles of the return distribution. By default, 5, 10, 50, 90 and 95.
    months : list of int, optional
        Horizons of the PD curve, besides 12 months.
    only : str or list of str, optional
        The outputs to compute. By default, all.
    reason_codes : bool, default False
        Whether to add a stable code for each reason.
    as_of : date or str, optional
        The issue date of applicants with none. By default, the day of the request.
    trust_scale : bool, default False
        Whether to accept an input of an unusual magnitude.
    max_batch : int, default 10000
        The most applicants in one request.
    max_bytes : int, default 16777216
        The largest request body.

    Returns
    -------
    fastapi.FastAPI
        The application, with `POST /score`, `GET /health` and `GET /openapi.json`.

    Examples
    --------
    >>> import loanwright as lw
    >>> app = lw.create_app(lw.study(lw.generate_loans(1000).loans).model)
    >>> list(app.openapi()["paths"])
    ['/score', '/health']
    """
    options = validate_model(ServiceOptions, select_options(ServiceOptions, locals()))
    _require_package("fastapi")
    return build_app(RecordScorer(resolve_model(model), options), options)


def run_server(app: Any, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve `app` until a signal stops it. `announce` gets the URL once the port is bound."""
    _require_package("uvicorn")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise LoanwrightError(
            t"Cannot listen on {host!r}, port {port}: {error}. Choose another "
            t"{OptionRef('host')} or {OptionRef('port')}."
        ) from None
    with listener:
        # Connections inherit this. Without it, a response's body waits for its header's ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"[{host}]" if family == socket.AF_INET6 else host
        announce(f"http://{address}:{listener.getsockname()[1]}")
        # An access log would hold each URL, and so whatever a client puts in its query.
        config = uvicorn.Config(app, access_log=False, log_level="warning", ws="none")
        uvicorn.Server(config).run([listener])


def _require_package(name: str) -> None:
    if not find_spec(name):
        raise LoanwrightError(
            f'The scoring service needs {name}. Run: pip install "loanwright[serve]"'
        )
