"""Render `study.toml`: the settings, with the values that the study selected as comments."""

from collections.abc import Mapping
from typing import Any

import tomli_w

from loanwright._runtime.exceptions import OptionRef
from loanwright.credit.scorecard.reasons import ReasonModel
from loanwright.credit.settings import StudySettings
from loanwright.training.scorecard import Scorecard

_GROUP_COMMENTS = {
    "format_version file history macro rejected seed": "",
    "parent parent_was_refitted": "The model that the scorecard was pinned from.",
    "as_of": "The date on which the file was exported.",
    "where sample holdout out_of_time": (
        'A fraction, a first issue date, or "none". Also: out_of_time, sample, where.'
    ),
    "refit using window lag collection": (
        "false ships exactly the tested model. Also: using, window, lag, collection."
    ),
    "net": 'Neural networks of return to fit as well: "sinh-arcsinh", "normal", "student-t".',
    "hurdle servicing gain loss correlation": (
        "The annual discount rate; servicing is a share of receipts. Also: gain, loss."
    ),
    "confidence scenarios stress": "For the book's value at risk. Also: correlation.",
    "bad good running ignore": "The outcome of each value of the target.",
    "reject_method reject_multiplier reject_share": (
        'With a rejected file: "fuzzy", "parcelling" or "reweighting". Also: reject_share.'
    ),
    "protected_age": "From this age on, nobody scores worse than a younger applicant. 0 for none.",
    "keep drop": "Columns that the PD models must use, and columns to exclude.",
    "variables": "Exactly the variables of the PD models. If there are none, they are selected.",
    "segments": "Columns to validate by. If there are none, the grade and the term.",
    "roles": 'An empty name, "", means that no column has the role.',
    "sample_values": "Values of the sample column: train, test, out_of_time or excluded.",
    "reading": "Also: encoding, sheet, header_line, columns, delimiter, decimal, dates, epoch.",
    "related": "Related tables, by name. Also: date, loan_date, closed, same_day, reading.",
    "reject_rename": "Columns of the rejected file, each with its name in the loans.",
    "macro_signs": "1 if default should rise with a series, -1 if it should fall, 0 if either.",
    "words": "Text values that map to numbers.",
    "derived": "Features computed from the columns.",
    "components": "Principal components: NAME = { columns = [...], count = 2 }.",
    "signs": "1 if risk must rise with a variable, -1 if it must fall, 0 if it may do either.",
    "inputs": 'By column: NAME = { missing = "worst", range = [0, 1], out_of_range = "clip" }.',
    "selection": "The stable filter's thresholds.",
    "scorecard": "base_score means base_odds goods to a bad. Also: min_size, base_points, pairs.",
}
"""The keys in the order of the file, in which scalars precede tables, with each group's comment."""
_SUGGESTION_COMMENTS = {
    "bins": "The scorecard's bins. Uncomment a table to fix it. Also: points, shape, max_bins.",
    "reasons": "The wording of each reason. Uncomment a table to change them.",
}


def _dump_toml(content: Mapping[str, Any]) -> str:
    """Serialise `content` as TOML, with each list on one line."""
    text = tomli_w.dumps(content, indent=0)
    return text.replace("[\n", "[").replace(",\n]", "]").replace(",\n", ", ")


def suggest_tables(card: Scorecard, reasons: ReasonModel | None) -> dict[str, dict[str, Any]]:
    """Return the bins of `card` and the wording of `reasons` as tables of `study.toml`."""
    bins = {
        item.name: item.bins.model_dump(
            include={"groups"} if item.expression is None else {"edges", "codes"}
        )
        for item in card.characteristics
    }
    wording = reasons.wording if reasons else {}
    texts = {name: wording[name].model_dump(exclude_none=True) for name in wording}
    return {"bins": bins, "reasons": {name: table for name, table in texts.items() if table}}


def render_settings(
    settings: StudySettings,
    excluded: Mapping[str, str],
    tuned: Mapping[str, Mapping[str, float]],
    suggestions: Mapping[str, Mapping[str, Any]],
    file_name: str = "study.toml",
) -> str:
    """Render `settings`. `tuned` is keyed by learner; `suggestions` is from `suggest_tables`."""
    content = settings.model_dump(exclude_none=True)
    chunks = [f"# Edit, then rerun with: loanwright study {file_name} {OptionRef('out', 'DIR')}\n"]
    for group, comment in _GROUP_COMMENTS.items():
        if values := {key: content.pop(key) for key in group.split() if key in content}:
            chunks += [f"\n# {comment}\n" if comment else "", _dump_toml(values)]
        if "drop" in values and excluded:
            chunks.append("\n# Excluded on this run:\n")
            chunks += [f"#   {name!r}: {reason!r}\n" for name, reason in excluded.items()]
    chunks.append("\n# Commented values were chosen on training rows. Uncomment one to fix it.\n")
    for name, fixed in content.pop("learners").items():
        chunks.append(f"[learners.{name}]\n{_dump_toml(fixed)}")
        for key, value in tuned.get(name, {}).items():
            chunks += [] if key in fixed else [f"# {tomli_w.dumps({key: value})}"]
        chunks.append("\n")
    for key, comment in _SUGGESTION_COMMENTS.items():
        chunks.append(f"# {comment}\n\n")
        explicit = content.pop(key)
        for name, table in {**suggestions[key], **explicit}.items():
            lines = _dump_toml({key: {name: table}}).split("\n")[:-1]
            chunks += [*(f"{'' if name in explicit else '# '}{line}\n" for line in lines), "\n"]
    assert not content, f"_GROUP_COMMENTS lacks {list(content)}"
    return "".join(chunks).rstrip() + "\n"
