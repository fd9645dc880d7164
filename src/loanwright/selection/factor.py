"""A square root of the inverse of a subset's correlation matrix, updated as the subset changes."""

from dataclasses import dataclass

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.models.linear.solver import MAX_CONDITION_NUMBER


@dataclass(frozen=True)
class InverseFactor:
    """`root.T @ root` is the inverse of `gram` on `columns`."""

    gram: Floats
    columns: Ints
    root: Floats

    @classmethod
    def from_columns(cls, gram: Floats, columns: Ints) -> InverseFactor:
        return cls(gram, columns, np.linalg.inv(np.linalg.cholesky(gram[np.ix_(columns, columns)])))

    def move_to(self, columns: Ints) -> InverseFactor:
        """Return the factor on `columns`, by an update if that only appends or only removes."""
        count, is_kept = len(self.columns), np.isin(self.columns, columns, kind="table")
        if np.array_equal(self.columns, columns):
            return self
        # An update of a nearly singular matrix would pass its rounding error down the path.
        if np.vecdot(self.root.T, self.root.T).max(initial=0) < MAX_CONDITION_NUMBER:
            if np.array_equal(self.columns, columns[:count]):
                return self._append_columns(columns)
            if np.array_equal(self.columns[is_kept], columns):
                basis, root = np.linalg.qr(self.root[:, ~is_kept])[0], self.root[:, is_kept]
                return InverseFactor(self.gram, columns, root - np.dot(basis, basis.T @ root))
        return InverseFactor.from_columns(self.gram, columns)

    def _append_columns(self, columns: Ints) -> InverseFactor:
        added = columns[len(self.columns) :]
        explained = self.root @ self.gram[np.ix_(self.columns, added)]
        residual = self.gram[np.ix_(added, added)] - explained.T @ explained
        if np.linalg.eigvalsh(residual)[0] * MAX_CONDITION_NUMBER < 1:
            return InverseFactor.from_columns(self.gram, columns)
        corner = np.linalg.inv(np.linalg.cholesky(residual))
        padding = np.zeros((len(self.root), len(added)))
        root = np.block([[self.root, padding], [-corner @ (explained.T @ self.root), corner]])
        return InverseFactor(self.gram, columns, root)
