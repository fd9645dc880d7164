"""Open a study's `model.json`, or a file that may also be a forecast's fit."""

import re
from pathlib import Path

from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.files import PathLike, read_bytes
from loanwright._runtime.fingerprints import FINGERPRINT_KEY, compute_fingerprint
from loanwright._runtime.serialisation import parse_stored_file
from loanwright.credit.scoring.model import ScoringModel
lazy from loanwright.repayment.inference.fit import RepaymentFit
lazy from loanwright.repayment.inference.storage import load_fit

_FIRST_SIGNED_FORMAT = 6
_FIT_MARKER = re.compile(rb'"kind"\s*:\s*"repayment fit"')


def load(path: PathLike) -> ScoringModel:
    """Open the `model.json` of a study. It is data only: loading runs no code from it.

    Parameters
    ----------
    path : path
        The file, from this or any earlier release. One that was edited is refused.

    Returns
    -------
    ScoringModel
        The model, with `score`, `score_to`, `return_distribution` and `columns`, and its
        `fingerprint`, `data_hash` and `parent`.

    Examples
    --------
    >>> import tempfile, loanwright as lw
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = lw.study(lw.generate_loans(1000).loans).save(directory)
    ...     lw.load(f"{directory}/model.json").id_column
    'loan_id'
    """
    data = read_bytes(path := Path(path))
    model = parse_stored_file(ScoringModel, data, path, "JSON")
    fingerprint, stated = compute_fingerprint(data)
    is_signed = model.format_version >= _FIRST_SIGNED_FORMAT or model.data_hash
    if is_signed and stated != fingerprint:
        raise LoanwrightError(
            f"{path} was edited after it was saved: its content does not match its fingerprint. "
            "Restore the file. To change points, pin them in study.toml and rerun the study."
        )
    # The file's own hash, which a field that a later release adds would otherwise change.
    vars(model)[FINGERPRINT_KEY] = fingerprint
    return model


def resolve_model(model: PathLike | ScoringModel) -> ScoringModel:
    return model if isinstance(model, ScoringModel) else load(model)


def load_model_or_fit(path: PathLike) -> ScoringModel | RepaymentFit:
    return load_fit(Path(path)) if _FIT_MARKER.search(read_bytes(Path(path))) else load(path)
