"""Write a frame to a CSV, Parquet or xlsx file."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from polars.io.plugins import register_io_source

from loanwright._runtime.atomic_write import write_atomically
from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.files import PathLike
from loanwright.io.formats.xlsx_writer import write_workbook

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def write_table(frame: pl.DataFrame, path: PathLike, inputs: Iterable[Path] = ()) -> None:
    write_batches([frame], path, inputs)


def write_batches(
    frames: Iterable[pl.DataFrame], path: PathLike, inputs: Iterable[Path] = ()
) -> int:
    """Write frames one below another, holding only one at a time, and count their rows."""
    path = Path(path)
    writers = {".csv": _write_csv, ".parquet": _write_parquet, ".xlsx": _write_xlsx}
    if (suffix := path.suffix.lower()) not in writers:
        raise LoanwrightError(f"Cannot write {path}: its name must end in .csv, .parquet or .xlsx.")
    with write_atomically(path, inputs) as draft:
        return writers[suffix](frames, draft)


def _write_xlsx(frames: Iterable[pl.DataFrame], path: Path) -> int:
    with TemporaryDirectory(dir=path.parent, prefix=path.name) as directory:
        # Zipped in memory, so that a full disk is an OSError here.
        row_count = write_workbook(stream := io.BytesIO(), {"Sheet1": frames}, None, directory)
    path.write_bytes(stream.getbuffer())
    return row_count


def _write_csv(frames: Iterable[pl.DataFrame], path: Path) -> int:
    row_count = 0
    with path.open("wb") as stream:
        for index, frame in enumerate(frames):
            escape_formulas(frame).write_csv(stream, include_header=index == 0)
            row_count += frame.height
    return row_count


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """Write a temporary file for each frame, as the dtypes are known only after the last."""
    with TemporaryDirectory(dir=path.parent, prefix=path.name) as directory:
        batch_paths, empty_frames, row_count = list[Path](), list[pl.DataFrame](), 0
        for index, frame in enumerate(frames):
            batch_paths.append(Path(directory, str(index)))
            empty_frames.append(frame.clear())
            row_count += frame.height
            # Through Python, so that a full disk is an OSError and not a format error.
            frame.write_parquet(data := io.BytesIO(), compression="lz4" if index else "zstd")
            batch_paths[-1].write_bytes(data.getbuffer())
        if len(batch_paths) == 1:
            batch_paths[0].replace(path)
            return row_count
        schema = pl.concat(empty_frames, how="vertical_relaxed").schema

        def read_batches(*_: object) -> Iterator[pl.DataFrame]:
            return (pl.read_parquet(path.read_bytes()).cast(schema) for path in batch_paths)

        try:
            register_io_source(read_batches, schema=schema).sink_parquet(path)
        except pl.exceptions.ComputeError as error:
            raise OSError(f"the disk may be full ({error})") from error
    return row_count


def _may_need_escape(texts: pl.Series) -> bool:
    """Whether a text starts with no ASCII letter or digit, which needs no regex."""
    return (((texts < "A") & ((texts < "0") | (texts >= ":"))) | (texts >= "{")).any()


def escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    names = [texts.name for texts in frame if texts.dtype == pl.String and _may_need_escape(texts)]
    safe = frame.with_columns(frame[name].str.replace(_FORMULA_START, "'${1}") for name in names)
    safe.columns = pl.Series(frame.columns).str.replace(_FORMULA_START, "'${1}").to_list()
    return safe
