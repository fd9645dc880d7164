"""Split delimited text into a grid of cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import TextIO

import numpy as np
import polars as pl

from loanwright._runtime import limits
from loanwright._runtime.arrays import Ints
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_names, join_messages
from loanwright._runtime.parallel import parallel_map
from loanwright.io.options import DELIMITERS
from loanwright.io.raw import Grid

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 2 * limits.CELL_SIZE.maximum
_BYTES_IN_CACHE = 2**19


def split_text(
    data: bytes, name: str, delimiter: str | None = None, first_line: int = 1, column_count: int = 0
) -> tuple[Grid, str]:
    """Return the cells of UTF-8 `data`, and its delimiter. `column_count` is 0 if unknown."""
    csv.field_size_limit(max(csv.field_size_limit(), _SAMPLE_BYTES))
    sample = data[:_SAMPLE_BYTES]
    if b"\0" in sample and sample.count(b"\0") * 4 > len(sample.decode(errors="ignore")):
        raise LoanwrightError(
            t"{name} is not text, or is UTF-16 with no byte-order mark. For the latter, pass "
            t"{OptionRef('encoding', 'utf-16-le')}."
        )
    delimiter = delimiter or _infer_delimiter(_open_head(sample), name, column_count)
    if delimiter == " ":
        data = _collapse_spaces(data.decode()).encode()
        sample = data[:_SAMPLE_BYTES]
    width = max(_count_fields(_open_head(sample), delimiter), default=1)
    limits.COLUMNS.check(width, name)
    starts, has_bare_return, may_pad_quotes = _scan_lines(data)
    if has_bare_return:
        return split_text(re.sub(rb"\r\n?", b"\n", data), name, delimiter, first_line)
    _check_padding(width * (len(starts) - 1), len(data), name)
    pads_quotes = may_pad_quotes and re.search(re.escape(delimiter.encode()) + b' +"', data)
    grid = None if pads_quotes else _split_regular(data, starts, delimiter, width, first_line)
    grid = grid or _split_irregular(data.decode(), delimiter, name, first_line)
    has_long_line = np.diff(starts).max(initial=0) > limits.CELL_SIZE.maximum
    if has_long_line or grid.cells.height < len(starts) - 1:
        longest = grid.cells.select(pl.max_horizontal(pl.all().str.len_bytes().max())).item()
        limits.CELL_SIZE.check(longest or 0, f"A cell in {name}")
    return grid, delimiter


def _open_head(sample: bytes) -> TextIO:
    """Open `sample`, which may end inside a character. Only the lines that are read are decoded."""
    return io.TextIOWrapper(io.BytesIO(sample), "utf-8", "ignore")


def _infer_delimiter(head: TextIO, name: str, column_count: int) -> str:
    scores = {symbol: _score_regularity(_count_fields(head, symbol)) for symbol in _DELIMITERS}
    matching = {symbol: score for symbol, score in scores.items() if score[1] == column_count > 0}
    scores = matching or scores
    best = max(scores.values())
    if not matching and _is_space_delimited(head, best[0], column_count):
        return " "
    tied = [delimiter for delimiter in scores if scores[delimiter] == best]
    if best[0] > 1 and len(tied) > 1:
        names = {symbol: word for word, symbol in DELIMITERS.items()}
        advice = join_messages(" or ", (OptionRef("delimiter", names[symbol]) for symbol in tied))
        raise LoanwrightError(t"{name} splits evenly at {format_names(tied)}. Pass {advice}.")
    return tied[0]


def _is_space_delimited(head: TextIO, other_line_count: int, column_count: int) -> bool:
    """Whether spaces split the lines evenly, and into more than the words of one value."""
    head.seek(0)
    lines = _collapse_spaces("".join(islice(head, _SAMPLE_LINES)))
    line_count, width = _score_regularity(_count_fields(io.StringIO(lines), " "))
    if column_count:
        return width == column_count
    numbers = re.findall(r"(?<!\S)[-+]?\d[\d./:-]*(?!\S)", lines)
    is_even = line_count > max(1, 2 * other_line_count, 0.6 * lines.count("\n"))
    return is_even and len(numbers) > max(line_count, 2 * (line_count - 1) - 1)


def _collapse_spaces(text: str) -> str:
    """Return `text` with one space between fields, and none at the ends of a line."""
    lines = pl.Series(io.StringIO(text, newline=None).readlines(), dtype=pl.String)
    collapsed = lines.str.replace_all(r'("[^"]*"|[^ \t]+)[ \t]+', "${1} ").str.strip_chars()
    return collapsed.str.join("\n").item() or ""


def _escape(delimiter: str) -> str:
    """Return `delimiter` as a pattern that both `re` and Polars accept, in a class too."""
    return f"\\x{ord(delimiter):02x}"


def _check_padding(cell_count: int, text_size: int, name: str) -> None:
    """Check the memory needed to pad every line to the widest, at 16 bytes a blank cell."""
    subject = f"{name}, with every line as wide as its widest,"
    limits.UNPACKED_SIZE.check(16 * (cell_count - text_size), subject)


def _scan_lines(data: bytes) -> tuple[Ints, bool, bool]:
    """Return the line offsets, and whether a bare CR and a space before a quote occur."""
    codes = np.frombuffer(data, np.uint8)

    def scan_block(offset: int) -> tuple[Ints, bool, bool]:
        end = offset + _BYTES_IN_CACHE + 1
        block = codes[offset:end]
        feeds = block == ord("\n")
        has_return, has_quote = (data.find(byte, offset, end) >= 0 for byte in b'\r"')
        return (
            feeds[:-1].nonzero()[0] + (offset + 1),
            has_return and bool(((block[:-1] == ord("\r")) > feeds[1:]).any()),
            has_quote and bool(((block[:-1] == ord(" ")) & (block[1:] == ord('"'))).any()),
        )

    blocks = parallel_map(scan_block, range(0, max(1, len(codes) - 1), _BYTES_IN_CACHE))
    starts, bare, padded = zip(*blocks, strict=True)
    offsets = np.concatenate([[0], *starts, [len(data)]])
    return offsets, any(bare) or data.endswith(b"\r"), any(padded)


def _count_fields(head: TextIO, delimiter: str) -> Counter[int]:
    head.seek(0)
    records = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    return Counter(len(record) for record in islice(records, _SAMPLE_LINES) if record)


def _score_regularity(counts: Counter[int]) -> tuple[int, int]:
    """Return the largest number of lines that share a field count, and that count."""
    return max(((lines, width) for width, lines in counts.items() if width > 1), default=(0, 0))


def _split_regular(
    data: bytes, starts: Ints, delimiter: str, width: int, first_line: int
) -> Grid | None:
    """Split with Polars, or return None if the quoting or the widths are irregular."""
    try:
        cells = pl.read_csv(
            data,
            has_header=False,
            separator=delimiter,
            schema={str(position): pl.String for position in range(width)},
            missing_columns="insert",
            empty_string_is_null=False,
        )
    except pl.exceptions.PolarsError:
        return None
    lines = np.arange(cells.height + 1)
    if len(lines) != len(starts):
        cells = cells.select(pl.all().str.replace_all("\r\n", "\n", literal=True))
        breaks = cells.select(pl.all().str.count_matches("\n", literal=True)).sum_horizontal()
        lines[1:] += breaks.cum_sum().to_numpy()
    if not 0 < lines[-1] == len(starts) - 1:
        return None
    # Polars pads a short line and closes an open quote silently, so such lines are rechecked.
    needs_check = (cells[:, -1] == "").to_numpy() | (np.diff(lines) > 1)
    rows = np.r_[needs_check[:-1], True].nonzero()[0]
    spans = zip(starts[lines[rows]].tolist(), starts[lines[rows + 1]].tolist(), strict=True)
    records = pl.Series([data[start:end] for start, end in spans], dtype=pl.Binary).cast(pl.String)
    escaped = _escape(delimiter)
    unquoted = records.str.replace_all(f'(^|{escaped})(?:"[^"]*")+', "${1}\0")
    if unquoted.str.contains(f'(^|{escaped})"|\0[^{escaped}\r\n]|\n.').any():
        return None
    fields = np.full(cells.height, width)
    fields[rows] = unquoted.str.count_matches(delimiter, literal=True).to_numpy() + 1
    return Grid(cells, pl.Series(lines[:-1] + first_line), pl.Series(fields))


def _split_irregular(text: str, delimiter: str, name: str, first_line: int) -> Grid:
    """Split with the `csv` module, which allows a stray quote and locates errors."""
    text = re.sub(f'" +(?=[{_escape(delimiter)}\r\n]|$)', '"', text)
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    records, lines = [], [first_line]
    try:
        for record in reader:
            records.append(record)
            lines.append(reader.line_num + first_line)
    except csv.Error as error:
        if "field limit" in str(error):
            limits.CELL_SIZE.check(_SAMPLE_BYTES, f"A cell on line {lines[-1]:,} of {name}")
        raise LoanwrightError(
            f"{name}, line {lines[-1]:,}: a quotation mark opens a value and does not close it. "
            "Close it, or double a mark that belongs to the text."
        ) from None
    fields = pl.Series([len(record) for record in records])
    width = max(1, *fields)
    limits.COLUMNS.check(width, name)
    _check_padding(width * len(records), len(text), name)
    columns = {
        str(index): [row[index] if index < len(row) else "" for row in records]
        for index in range(width)
    }
    return Grid(pl.DataFrame(columns), pl.Series(lines[:-1]), fields)
