"""Detect a column of personal data from its values or its name."""

import polars as pl

from loanwright.io.names import split_name

PEOPLES_NAMES = "people's names"

_SAMPLE_SIZE = 1_000
_MIN_DISTINCT = 13
"""With fewer values, a column named `telephone` is a flag or a type."""
_MIN_MATCH_SHARE = 0.5
_MIN_GIVEN_NAME_SHARE = 0.25
_MIN_NUMERIC_IDENTIFIER = 1_000_000

_STREET_TYPES = "st|street|ave|avenue|rd|road|ln|lane|dr|drive|blvd|way|close|court|rue|calle"
_VALUE_PATTERNS = {
    "e-mail addresses": r"[^\s@]+@[^\s@]+\.\w{2,}",
    "national identity numbers": r"^(\d{3}-\d\d-\d{4}|[a-z]{2} ?(\d\d ?){3}[a-d]"
    r"|[a-z]{5}\d{4}[a-z])$",
    "IP addresses": r"^(\d{1,3}\.){3}\d{1,3}$",
    "phone or account numbers": r"^[+(]{0,2}(\d[ ().-]{0,2}){8,18}\d( ?(x|ext\.?) ?\d+)?$",
    "bank account numbers": r"^[a-z]{2}\d\d( ?[a-z\d]{4}){3,7}( ?[a-z\d]{1,3})?$",
    "street addresses": rf"^\d+[a-z]?,? .*\b({_STREET_TYPES})\b|(stra(ß|ss)e|str\.|weg) \d+",
}
_NAME_WORDS = {
    "e-mail addresses": {"email", "mail"},
    "phone or account numbers": {"phone", "telephone", "tel", "mobile", "cell", "msisdn", "iban"},
    "national identity numbers": {"ssn", "passport", "nin", "nino", "bvn", "aadhaar", "cpf", "dni"},
    "street addresses": {"address", "street"},
    PEOPLES_NAMES: {"surname", "forename", "vorname", "nachname", "nombre", "apellido", "nom"},
}
_NAME_SUFFIXES = {"number", "num", "no", "nr", "line", "1", "2"}
_PERSON_WORDS = {
    *("applicant", "borrower", "client", "coborrower", "contact", "cust", "customer", "debtor"),
    *("family", "first", "full", "given", "guarantor", "holder", "kin", "last", "maiden"),
    *("member", "middle", "obligor", "officer", "person", "spouse", "user"),
}
_FRAGMENT_WORDS = {"last", "4", "four", "digits", "last4"}
_BIRTH_WORDS = {"birth", "birthdate", "birthday", "dob", "yob", "born"}
_COORDINATE_WORDS = {"latitude", "longitude", "lat", "lon", "lng", "gps"}
_GIVEN_NAMES = """
    aaron abdul adam ahmed aisha alan albert alejandro alex alexander alexandra ali alice amanda
    amina amit amy ana andrea andrew angela anil ann anna anne anthony antonio ashley barbara
    benjamin betty bob brandon brenda brian carlos carmen carol catherine charles chen chinedu
    christine christopher claire cynthia daniel david deborah dennis diana donald donna dorothy
    edward elena elizabeth emeka emily emma emmanuel eric esther eva fatima francisco frank gary
    george grace gregory hannah hans hassan heather helen henry ibrahim isabel ivan jack jacob james
    jan jane janet jason javier jean jeffrey jennifer jessica joao john jonathan jorge jose joseph
    joshua joy juan julia julie justin karen katherine kelly kenneth kevin kimberly kwame laura
    lauren li linda lisa lucy luis manuel marco margaret maria marie mark martha mary matthew megan
    melissa mercy michael michelle miguel mohamed mohammed moses muhammad nancy ngozi nicholas
    nicole noah olga oliver olivia omar pamela patricia patrick paul pedro peter pierre priya rachel
    rahul raj rebecca richard robert ronald rosa ruth ryan samantha samuel sandra sara sarah scott
    sharon sofia sophie stephanie stephen steven sunil susan thomas timothy victor wei william yusuf
""".split()  # noqa: SIM905


def find_personal_data_type(column: pl.Series) -> str | None:
    """Return what `column` holds, such as 'e-mail addresses', or None if it is not personal."""
    name_words = [word for word in split_name(column.name) if word not in _NAME_SUFFIXES]
    whole_words = [word for word in name_words if word not in _FRAGMENT_WORDS]
    is_fragment = len(name_words) - len(whole_words) >= 2 or "last4" in name_words
    named_type = _match_name(whole_words if is_fragment else name_words)
    if column.dtype != pl.String and not named_type and _COORDINATE_WORDS.isdisjoint(name_words):
        return None
    values = column.alias("value").drop_nulls()
    values = values.gather_every(1 + values.len() // _SAMPLE_SIZE).unique()
    if values.dtype == pl.String:
        return _match_values(values) or (named_type if values.len() >= _MIN_DISTINCT else None)
    if values.len() < _MIN_DISTINCT or not values.dtype.is_numeric():
        return None
    if values.dtype.is_float() and _COORDINATE_WORDS.intersection(name_words):
        return "coordinates"
    is_number = named_type in ("phone or account numbers", "national identity numbers")
    is_long = 2 * (values >= _MIN_NUMERIC_IDENTIFIER).sum() > values.len()
    return named_type if is_number and (is_fragment or is_long) else None


def is_birth_name(name: str) -> bool:
    return bool(_BIRTH_WORDS.intersection(split_name(name)))


def _match_name(name_words: list[str]) -> str | None:
    *qualifiers, last_word = name_words or [""]
    if last_word == "name" and (not qualifiers or qualifiers[-1] in _PERSON_WORDS):
        return PEOPLES_NAMES
    return next((kind for kind, type_words in _NAME_WORDS.items() if last_word in type_words), None)


def _match_values(distinct_values: pl.Series) -> str | None:
    texts, count = distinct_values.str.to_lowercase(), distinct_values.len()
    for kind, pattern in _VALUE_PATTERNS.items():
        # Ranges such as 10000-25000 look like phone numbers, but have few levels.
        is_eligible = count >= _MIN_DISTINCT or kind == "e-mail addresses"
        if is_eligible and texts.str.contains(pattern).sum() > _MIN_MATCH_SHARE * count:
            return kind
    names = texts.filter(texts.str.contains(r"^[\p{L}'.,-]+( [\p{L}'.,-]+){0,3}$"))
    has_given_name = names.str.contains(rf"\b({'|'.join(_GIVEN_NAMES)})\b")
    return PEOPLES_NAMES if has_given_name.sum() >= max(_MIN_GIVEN_NAME_SHARE * count, 4) else None
