"""A sum of trees that grows on training rows, and keeps its predictions on test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.models.learner import DesignMatrix
from loanwright.models.trees import grower
from loanwright.models.trees.binning import CodedMatrix, Codes
from loanwright.models.trees.ensemble import Tree

_BIN_COUNT = 512
_NOISE_STARTS = 2**16
_FOREST_SETTINGS = {"learning_rate": 1.0, "l2": 0.0, "row_fraction": 0.632}


@dataclass(frozen=True)
class BoostingData:
    """The coded rows of a training matrix and then of a test matrix, which many runs share."""

    train: DesignMatrix
    coded: CodedMatrix
    row_codes: Codes

    @classmethod
    def from_matrices(cls, matrices: Sequence[DesignMatrix]) -> Self:
        return cls.from_coded(matrices[0], CodedMatrix.from_matrices(matrices, _BIN_COUNT))

    @classmethod
    def from_coded(cls, train: DesignMatrix, coded: CodedMatrix) -> Self:
        return cls(train, coded, np.ascontiguousarray(coded.codes[:, : len(train.y)].T))


class Booster:
    def __init__(
        self,
        data: BoostingData,
        settings: Mapping[str, float],
        signs: Mapping[int, int],
        seed: int,
        start: Floats | None = None,
        is_forest: bool = False,
    ) -> None:
        """`signs` are by term. `start` is each row's raw output before the first tree."""
        train, self._columns = data.train, data.coded.columns
        self._problem = grower.Problem(
            data.coded.codes,
            data.row_codes,
            np.cumsum([0, *(column.code_count for column in self._columns)], dtype=np.uint32),
            np.array([column.edges is None for column in self._columns]),
            np.array([signs.get(column.terms[0], 0) for column in self._columns]),
            np.array(train.y, float),
            np.array(train.weight, float),
            train.link.binary,
        )
        settings = {**settings, **_FOREST_SETTINGS} if is_forest else settings
        fraction, self._leaf_count = settings["feature_fraction"], int(settings["leaves"])
        self._growth = grower.Growth(
            int(settings.get("depth", self._leaf_count)),
            float(settings["min_leaf"]),
            float(settings["l2"]),
            float(settings["learning_rate"]),
            max(1, round(256 * settings["row_fraction"])),
            max(1, round(256 * fraction)) if is_forest else 256,
            not is_forest,
        )
        column_count, self._rng = len(self._columns), np.random.default_rng(seed)
        self._sampled_count = column_count if is_forest else max(1, round(fraction * column_count))
        # Each tree reads its row sample from a random offset, which is cheaper than a draw.
        noise_size = _NOISE_STARTS + len(train.y) + 2 * self._leaf_count * column_count
        self._noise = self._rng.integers(256, size=noise_size, dtype=np.uint8)
        self._intercept = train.raw_mean if start is None else 0.0
        raw = np.full(data.coded.codes.shape[1], self._intercept) if start is None else start
        self._state = np.exp(raw) if train.link.binary else raw.copy()
        self._links, self._outputs = list[Ints](), list[Floats]()

    def add_trees(self, tree_count: int) -> None:
        draws = self._rng.random((tree_count, 1 + len(self._columns)))
        columns = np.sort(draws[:, 1:].argsort()[:, : self._sampled_count]).astype(np.uint32)
        sampling = self._noise, (_NOISE_STARTS * draws[:, 0]).astype(np.int64), columns
        links = np.zeros((tree_count, 5, self._leaf_count), np.int64)
        outputs = np.zeros((tree_count, 2, self._leaf_count))
        grower.grow_trees(self._problem, self._growth, self._state, *sampling, links, outputs)
        self._links.extend(links)
        self._outputs.extend(outputs)

    def predict_test(self) -> Floats:
        """Return the raw output on the test rows."""
        state = self._state[len(self._problem.y) :]
        return np.log(state) if self._problem.is_binary else state.copy()

    def sum_gains(self, tree_count: int) -> dict[int, tuple[float, float]]:
        """Return, by term, the gain of the splits across which the output falls, and rises."""
        columns = np.array(self._links[:tree_count])[:, grower.COLUMN].ravel()
        gains = np.array(self._outputs[:tree_count])[:, grower.SIGNED_GAIN].ravel()
        sums = (np.bincount(columns, x.clip(0), len(self._columns)) for x in (-gains, gains))
        return {x.terms[0]: (a, b) for x, a, b in zip(self._columns, *sums, strict=True)}

    def export_trees(self) -> tuple[Tree, ...]:
        """Return the trees. The first also carries the intercept, and a forest's are averaged."""
        trees, scale = [], 1 if self._growth.is_boosted else 1 / len(self._links)
        for index, (links, outputs) in enumerate(zip(self._links, self._outputs, strict=True)):
            split_count = np.count_nonzero(outputs[grower.SIGNED_GAIN])
            values = scale * outputs[grower.VALUE, : split_count + 1] + self._intercept * (
                not index
            )
            columns, codes, left, right = links[: grower.ROW_COUNT, :split_count].tolist()
            tests = [*map(self._get_test, columns, codes, strict=True)]
            trees.append(
                Tree.model_construct(
                    term=tuple(term for term, _ in tests),
                    threshold=tuple(threshold for _, threshold in tests),
                    left=tuple(left),
                    right=tuple(right),
                    value=tuple(values.tolist()),
                    rows=tuple(links[grower.ROW_COUNT, : split_count + 1].tolist()),
                )
            )
        return tuple(tree for tree in trees if tree.term or any(tree.value))

    def _get_test(self, column_index: int, code: int) -> tuple[int, float]:
        column = self._columns[column_index]
        if column.edges is None:
            return column.terms[code - 1], 0.5
        return column.terms[0], float(column.edges[code - 1])
