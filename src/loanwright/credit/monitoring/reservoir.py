"""A uniform sample of a stream of tables, in bounded memory."""

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats

_MAX_EXCESS = 1.25
_MAX_INLINE_BYTES = 12
"""Polars stores a text of up to this length in its view, with no buffer."""


class RowReservoir:
    """Keeps the `size` rows with the lowest random priorities, in their order."""

    def __init__(self, size: int) -> None:
        self._size, self._threshold, self._rng = size, 1.0, np.random.default_rng(0)
        self._frames: list[pl.DataFrame] = []
        self._priorities: Floats = np.empty(0)

    def add_rows(self, frame: pl.DataFrame) -> None:
        self._append(frame, self._rng.random(frame.height))
        if len(self._priorities) > _MAX_EXCESS * self._size:
            self._trim()

    def collect_rows(self) -> pl.DataFrame:
        if len(self._priorities) > self._size:
            self._trim()
        return pl.concat(self._frames, how="vertical_relaxed", rechunk=True)

    def _append(self, frame: pl.DataFrame, priorities: Floats) -> None:
        if not (is_kept := priorities < self._threshold).all():
            frame = frame.filter(is_kept)
            # A filtered text column still holds all of its buffers, until it is rewritten.
            is_buffered = pl.col(pl.String).str.len_bytes().max() > _MAX_INLINE_BYTES
            if names := [column.name for column in frame.select(is_buffered) if column.any()]:
                buffer = frame[names].write_ipc(None)
                buffer.seek(0)
                frame = frame.with_columns(pl.read_ipc(buffer).get_columns())
        self._frames.append(frame)
        self._priorities = np.concatenate([self._priorities, priorities[is_kept]])

    def _trim(self) -> None:
        frame, priorities = pl.concat(self._frames, how="vertical_relaxed"), self._priorities
        self._threshold = float(np.partition(priorities, self._size)[self._size])
        self._frames, self._priorities = [], np.empty(0)
        self._append(frame, priorities)
