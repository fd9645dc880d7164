import asyncio
import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import polars as pl
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import loanwright as lw
from loanwright.credit.generator import APPLICATION_COLUMNS
from loanwright.service.app import run_server
from loanwright.service.coalescing import Coalescer

FORMATS = Path(__file__).parents[1] / "credit" / "formats"
SECRET = "Jane Example 8675309"


@pytest.fixture(scope="module")
def model(book_study):
    return book_study.model


@pytest.fixture(scope="module")
def client(model):
    with TestClient(lw.create_app(model, max_batch=300, max_bytes=200_000)) as client:
        yield client


@pytest.fixture(scope="module")
def applicants(generated):
    return generated.loans[:200].select(*APPLICATION_COLUMNS)


@pytest.fixture(scope="module")
def records(applicants):
    return json.loads(applicants.write_json())


def assert_scores_equal(records, expected):
    assert list(records[0]) == expected.columns
    actual = pl.DataFrame(records, expected.schema)
    assert_frame_equal(actual, expected, rel_tol=0, abs_tol=1e-12)


def get_locations(response, status_code=422):
    assert response.status_code == status_code, response.text
    return [problem["loc"][1:] for problem in response.json()["detail"]]


@pytest.mark.parametrize("using", ["logit", "scorecard", "ensemble"])
def test_objects_and_lists_get_the_columns_of_score(model, applicants, records, using):
    client = TestClient(lw.create_app(model, using=using, reason_codes=True))
    expected = model.score(applicants, using=using, reason_codes=True)
    assert_scores_equal(client.post("/score", json=records).json(), expected)
    singles = [client.post("/score", json=record).json() for record in records[:10]]
    assert_scores_equal(singles, expected[:10])
    assert client.post("/score", json=[]).json() == []


def test_calibrated_model_is_served_with_its_grades(model, applicants, records):
    scale = {"grade": ["A", "B"], "pd_max": [0.02, 1]}
    model = lw.calibrate_model(model, applicants, default_rate=0.03, master_scale=scale).model
    client = TestClient(lw.create_app(model))
    assert_scores_equal(client.post("/score", json=records).json(), model.score(applicants))
    assert client.get("/health").json()["fingerprint"] == model.fingerprint


def test_texts_and_other_spellings_are_read_as_in_a_file(client, records):
    record = records[0] | {"interest_rate": 0.125, "income": 52000, "months_since_arrears": None}
    texts = {"interest_rate": "12.5%", "income": " 52000 ", "months_since_arrears": "n/a"}
    respelled = record | texts | {"term": f"{record['term']} months"}
    respelled["purpose"] = record["purpose"].upper()
    respelled["Bureau Score"] = respelled.pop("bureau_score")
    expected = client.post("/score", json=record).json()
    assert client.post("/score", json=respelled).json() == expected


@pytest.mark.parametrize(
    "change",
    [{"bureau_score": 9999}, {"purpose": "yacht"}, {"term": None}, {"interest_rate": None}],
)
def test_unusable_value_is_referred_as_score_refers_it(client, model, records, change):
    response = client.post("/score", json=records[0] | change).json()
    assert response["decision"] == "refer"
    assert_scores_equal([response], model.score(records[0] | change))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("bureau_score", value) for value in (SECRET, True, [1], {}, float("nan"), 10**400)),
        ("interest_rate", 12.5),
        ("term", "3 km"),
        ("purpose", "x" * 1001),
        ("issue_date", "2024-02-31"),
        ("loan_id", [SECRET]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_field_is_named_and_its_value_is_not(client, records, field, value):
    response = client.post("/score", content=json.dumps(records[0] | {field: value}))
    assert get_locations(response) == [[field]]
    assert SECRET not in response.text
    assert client.post("/score", json=records[0]).status_code == 200


def test_every_problem_of_a_list_is_located(client, records):
    incomplete = {key: value for key, value in records[1].items() if key != "bureau_score"}
    body = [records[0], incomplete, 5, records[2] | {"term": "long"}]
    assert get_locations(client.post("/score", json=body)) == [
        [1, "bureau_score"],
        [2],
        [3, "term"],
    ]


def test_list_in_another_unit_is_refused_and_one_outlier_is_referred(client, model, records):
    in_percent = [record | {"interest_rate": 100 * record["interest_rate"]} for record in records]
    assert get_locations(client.post("/score", json=in_percent)) == [["interest_rate"]]
    assert client.post("/score", json=in_percent[:1] + records).json()[0]["decision"] == "refer"
    trusting = TestClient(lw.create_app(model, trust_scale=True))
    assert trusting.post("/score", json=in_percent[0]).json()["decision"] == "refer"


@pytest.mark.parametrize(
    "body", [b"", b"{", b"\xff\xfe", b"[" * 5000, b"null", b'"\\ud800"'], ids=len
)
def test_body_that_is_no_applicant_gets_422(client, body):
    assert get_locations(client.post("/score", content=body)) == [[]]


def test_limits_give_413_and_are_named(client, records):
    assert "limit of 300 applicants" in client.post("/score", json=[{}] * 301).text
    for content in (b" " * 200_001, iter([b" " * 100_001] * 2)):
        response = client.post("/score", content=content)
        assert get_locations(response, 413) and "limit of 200,000 bytes" in response.text
    assert client.post("/score", json=[records[0]] * 300).status_code == 200


JSON_SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)


@given(st.dictionaries(st.sampled_from(APPLICATION_COLUMNS), JSON_SCALARS, max_size=3))
def test_any_value_is_scored_or_refused(client, records, changes):
    response = client.post("/score", content=json.dumps(records[0] | changes))
    assert response.status_code in (200, 422)


def test_schema_describes_the_models_inputs_and_outputs(client, model, records):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    inputs, outputs = (schemas[name]["properties"] for name in ("Applicant", "Scores"))
    assert set(schemas["Applicant"]["required"]) == model.columns().keys() - {"issue_date"}
    assert inputs["bureau_score"]["type"] == ["number", "null"]
    assert inputs["purpose"]["examples"] == list(model.inputs["purpose"].rule.levels)
    assert list(outputs) == list(client.post("/score", json=records[0]).json())
    assert outputs["score"] == {"type": "integer"}
    assert set(outputs["decision"]["enum"]) == {"approve", "decline", "refer"}


def test_internal_error_logs_no_value(client, records, monkeypatch, caplog):
    def fail_scoring(*arguments):
        raise KeyError(SECRET)

    with monkeypatch.context() as patch:
        patch.setattr("loanwright.credit.scoring.records.compute_outputs", fail_scoring)
        responses = [client.post("/score", json=body) for body in (records[0], records)]
    assert [response.status_code for response in responses] == [500, 500]
    assert "KeyError" in caplog.text and SECRET not in caplog.text + responses[0].text
    assert client.post("/score", json=records[0]).status_code == 200


def test_coalescer_groups_items_and_isolates_a_failure():
    batches = []

    def invert_items(items):
        batches.append(items)
        return [1 / item for item in items]

    async def process_items(*items):
        calls = map(Coalescer(invert_items).process_item, items)
        return await asyncio.gather(*calls, return_exceptions=True)

    assert asyncio.run(process_items(1, 2, 4)) == [1, 0.5, 0.25] and batches == [[1, 2, 4]]
    first, failure, last = asyncio.run(process_items(1, 0, 4))
    assert (first, type(failure), last) == (1, ZeroDivisionError, 0.25)


@pytest.mark.parametrize("version", "1234")
def test_stored_models_are_served(version):
    model = lw.load(FORMATS / version / "model.json")
    table = lw.inspect(FORMATS / version / "scored.csv", model).table.frame
    client = TestClient(lw.create_app(model, only=["pd", "score"]))
    scores = pl.DataFrame(client.post("/score", content=table.write_json()).json())
    assert_frame_equal(scores.drop("id"), model.score(table, only=["pd", "score"]).drop("id"))


def test_unservable_setups_are_refused_at_the_start(model, monkeypatch):
    with pytest.raises(lw.LoanwrightError, match="cannot be served"):
        lw.create_app(FORMATS / "5" / "model.json")
    with pytest.raises(lw.LoanwrightError, match="no score 'grade'"):
        lw.create_app(model, only="grade")
    listener = socket.create_server(("127.0.0.1", 0))
    with listener, pytest.raises(lw.LoanwrightError, match="Cannot listen"):
        run_server(None, *listener.getsockname(), print)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(lw.LoanwrightError, match=r"loanwright\[serve\]"):
        lw.create_app(model)


def test_command_serves_concurrent_clients_and_logs_no_applicant(
    model, applicants, records, tmp_path
):
    (path := tmp_path / "model.json").write_text(model.model_dump_json())
    command = [sys.executable, "-m", "loanwright", "serve", path, "--port=0", "--max-bytes=9999"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/score", process.stdout.readline())[0]
            with (
                httpx2.Client(trust_env=False, timeout=60) as client,
                ThreadPoolExecutor(8) as pool,
            ):
                assert client.post(url, content=b" " * 2**22).status_code == 413
                invalid = records[0] | {"bureau_score": SECRET}
                assert client.post(url, params={"name": SECRET}, json=invalid).status_code == 422
                scores = list(pool.map(lambda row: client.post(url, json=row).json(), records[:60]))
        finally:
            process.terminate()
        assert process.stdout.read() == ""
    assert_scores_equal(scores, model.score(applicants[:60]))
