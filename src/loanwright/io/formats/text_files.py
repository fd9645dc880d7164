"""Read the bytes of a delimited file, whole or in batches, as raw tables."""

import codecs
import re
from dataclasses import dataclass, replace
from pathlib import Path

from loanwright._runtime.exceptions import OptionRef
from loanwright._runtime.files import build_encoding_error, decode_text
from loanwright.io.formats.delimited import split_text
from loanwright.io.layout.detection import find_table
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable, TableOrigin


@dataclass
class TextFileReader:
    """Reads the batches of one file in order, all in the same encoding."""

    path: Path
    options: ReadOptions
    inferred_encoding: str | None = None
    """Set by the first batch that is not ASCII, unless `options` names the encoding."""

    def read_first_batch(self, data: bytes) -> RawTable:
        options = self.options
        data, notes = self.transcode_batch(data, 1)
        column_count = len(options.columns or ())
        grid, delimiter = split_text(data, self.path.name, options.delimiter, 1, column_count)
        encoding = options.encoding or self.inferred_encoding or "utf-8"
        origin = TableOrigin(self.path, "text", encoding, delimiter)
        table = find_table(grid, origin, options.header_line, column_names=options.columns)
        if delimiter == " " and not options.delimiter:
            notes.append(f"Split the lines at spaces; {OptionRef('delimiter')} overrides that.")
        return replace(table, notes=(*notes, *table.notes))

    def read_later_batch(self, data: bytes, first: RawTable, lines_before: int) -> RawTable:
        """Read `data` as a file of its own, under the header of the `first` batch."""
        delimiter = first.origin.delimiter or ","
        header = delimiter.join(
            '"' + " ".join(cell.split()).replace('"', '""') + '"' for cell in first.header
        )
        data, notes = self.transcode_batch(data, lines_before + 1)
        grid, _ = split_text(f"{header}\n".encode() + data, self.path.name, delimiter, lines_before)
        table = find_table(grid, first.origin, lines_before, continues=True)
        return replace(table, notes=(*notes, *table.notes))

    def transcode_batch(self, data: bytes, first_line: int) -> tuple[bytes, list[str]]:
        """Return `data` as UTF-8, and a note if this batch shows that the file is not Unicode."""
        known_encoding = self.options.encoding or self.inferred_encoding
        if known_encoding in (None, "utf-8") and data.isascii():
            return data, []
        expects_utf8 = (self.options.encoding or "utf-8").startswith("utf-8")
        if data.startswith(codecs.BOM_UTF8) and not expects_utf8:
            problem = f"marked as utf-8, and not {self.options.encoding}"
            raise build_encoding_error(self.path.name, first_line, problem)
        text, encoding = decode_text(data, self.path.name, known_encoding, first_line)
        if self.options.encoding or (encoding == "utf-8" and text.isascii()):
            return text.encode(), []
        self.inferred_encoding = encoding
        if encoding.startswith("utf"):
            return text.encode(), []
        self._check_no_utf8(data, first_line)
        advice = f"{OptionRef('encoding')} names another"
        note = f"The file is not UTF-8, and was read as {encoding}; {advice}."
        return text.encode(), [] if known_encoding else [note]

    def _check_no_utf8(self, data: bytes, first_line: int) -> None:
        """Reject a file that is partly UTF-8, as any one encoding would garble some of it."""
        if data.decode("utf-8", "ignore").isascii():
            return
        text = data.decode("utf-8", "surrogateescape")

        def find_line(pattern: str) -> int | None:
            match = re.search(pattern, text)
            return match and first_line + text.count("\n", 0, match.start())

        invalid_line = find_line("[\udc80-\udcff]")
        valid_line = find_line("[^\x00-\x7f\udc80-\udcff]") or first_line
        problem = (
            f"not valid utf-8, though line {valid_line:,} has utf-8 characters"
            if invalid_line
            else f"utf-8, though earlier lines are {self.inferred_encoding}"
        )
        raise build_encoding_error(self.path.name, invalid_line or valid_line, problem)
