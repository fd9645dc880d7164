import re
import tomllib

import pytest

from loanwright import LoanwrightError
from loanwright.credit.valuation.facility.reading import parse_terms, read_example, read_facility

TRANCHE = '[[tranches]]\nname = "A"\nadvance_rate = 0.8\nrate = 0.08\n'
TRIGGER = TRANCHE + "[[triggers]]\n"
RULE = TRANCHE + '[[eligibility]]\ncolumn = "x"\n'


def get_error(text):
    with pytest.raises(LoanwrightError) as error:
        parse_terms(tomllib.loads(text), "deal.toml")
    return str(error.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "tranches: this key is required"),
        ("tranches = []", "tranches: there is none"),
        (TRANCHE.replace("0.08", "8"), "tranches[1].rate: 8 is not a fraction"),
        (TRANCHE.replace("0.8", "80"), "Write 80% as 0.8"),
        (TRANCHE.replace("0.08", '"8%"'), "Write 8% as 0.08, without quotes"),
        (TRANCHE.replace("0.08", "nan"), "nan is not a fraction"),
        (TRANCHE.replace("[[tranches]]", "[tranches]"), "Start each with [[tranches]]"),
        (TRANCHE + "upfront_fee = 0.5", "Write 0.5% as 0.005"),
        (TRANCHE + "comitment = 5", "no key 'comitment'. Did you mean 'commitment'?"),
        (TRANCHE + "[[fees]]", "fees: this is one table"),
        (TRANCHE + "[currency]\ndevaluations = [{ mnth = 1 }]", "Did you mean 'month'?"),
        (TRANCHE + "margin = 0.02", "either rate"),
        (TRANCHE + "floor = 0.02", "floor applies to the index"),
        (TRANCHE + "commitment_fee = 0.01", "commitment_fee needs a commitment"),
        (TRANCHE.replace("rate = 0.08", "margin = 0.02"), "margin needs an index"),
        (TRANCHE * 2, "the name 'A' is repeated"),
        (TRANCHE + TRANCHE.replace("0.8", "0.1"), "advance_rate = 0.1 is not above the 0.8"),
        ("revolving_months = 12\nmaturity_months = 12\n" + TRANCHE, "no month for amortisation"),
        ("revolving_months = 1\npurchase_price = 0.7\n" + TRANCHE, "than its purchase_price"),
        ("revolving_months = true\n" + TRANCHE, "revolving_months: Input should be a valid int"),
        ("index = [{month = 2, rate = 0}, {month = 1, rate = 0}]\n" + TRANCHE, "must increase"),
        (TRIGGER + 'metric = "arrears"\nmin = 0.1', "takes max, and not min"),
        (TRIGGER + 'metric = "collections"\nmin = 90', "Write 90% as 0.9"),
        (TRIGGER + 'metric = "overcollateralisation"\nmin = 0.1', "as 1.1"),
        (TRIGGER + 'metric = "overcollateralisation"\nmin = 1.3', "fails at closing"),
        (RULE, "set min, max, include or exclude"),
        (RULE + "min = 2\nmax = 1", "is above max"),
        (RULE + "min = 2\nmax = 2024-01-01", "both be numbers"),
        (RULE + 'min = "2024-01-01"', "without quotes"),
        (RULE + 'include = ["a"]\nexclude = "a"', "'a' is in both"),
    ],
)
def test_problem_is_named(text, expected):
    assert expected in get_error(text)


def test_all_problems_are_reported_at_once():
    message = get_error("revolving = 3\n" + TRANCHE + "floor = 0\n[reserve]\nshare = 2")
    assert message.startswith("There are 3 problems")
    assert all(key in message for key in ("'revolving_months'", "reserve.share", "tranches[1]"))


def test_example_is_valid_with_its_comments_enabled():
    text = re.sub(r"^# (?=\[|\w+ = )", "", read_example(), flags=re.MULTILINE)
    terms = parse_terms(tomllib.loads(text), "example.toml")
    assert (len(terms.eligibility), len(terms.concentration)) == (2, 2)
    assert terms.currency.devaluations and terms.tranches[0].commitment


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_file_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "deal.toml"
    path.write_text(f'name = "Société"\n{TRANCHE}', encoding, newline="\r\n")
    assert read_facility(path).name == "Société"
