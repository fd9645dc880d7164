"""The weighted least-squares solver and sandwich covariance behind every linear model."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.parallel import count_free_cores, is_worker_thread, parallel_map

_QR_ROWS = 4096
_MIN_BLOCKS_PER_WORKER = 4
_BLOCK_CELLS = 2**17
_PANEL_ROWS = 256
"""BLAS multiplies thin matrices fastest in panels of about this height."""
_MAX_THIN_COLUMNS = 64
MAX_CONDITION_NUMBER = 1e5
"""The Gram matrix loses about log10 of its condition number in digits."""
_ALIAS_TOLERANCE = 1e-10


@dataclass(frozen=True)
class LeastSquaresSolution:
    """Coefficients with the intercept first. Aliased columns have zeros throughout."""

    beta: Floats
    root: Floats
    """The matrix that maps [1, x] to columns that are orthonormal under the weights."""
    aliased: Mask
    """Columns that earlier columns, or the intercept, already explain exactly."""

    @cached_property
    def bread(self) -> Floats:
        """The inverse of the weighted cross-product matrix, ridge included."""
        return self.root @ self.root.T

    def predict(self, x: Floats) -> Floats:
        return predict_linear(x, self.beta)

    def whiten(self, x: Floats) -> Floats:
        # By columns, as NumPy is slow along rows that are short.
        columns = np.dot(self.root[1:].T, x.T)
        columns += self.root[0, :, None]
        return np.asarray(columns.T)

    def regress_aliased_columns(self, x: Floats, weight: Floats | None) -> Floats:
        """Return, for each aliased column, its intercept and coefficients on the other columns."""
        if not self.aliased.any():
            return np.zeros((len(self.beta), 0))
        weighted = x[:, self.aliased] * (1 if weight is None else weight[:, None])
        return np.asarray(self.root @ (self.whiten(x).T @ weighted))

    def compute_distances(self, x: Floats) -> Floats:
        """Return x' bread x for each row, which is its leverage divided by its weight."""
        blocks = map_row_blocks(lambda rows: np.square(self.whiten(x[rows])).sum(axis=1), x)
        return np.concatenate(blocks)


@dataclass(frozen=True)
class Moments:
    """Weighted sums over the rows of [x, y]: all that a least-squares fit needs."""

    weight: float
    mean: Floats
    gram: Floats
    """Cross-products about `mean`."""

    def combine(self, other: Moments, sign: int = 1) -> Moments:
        """Return the moments with the rows of `other` added or, if `sign` is -1, removed."""
        weight, shift = self.weight + sign * other.weight, other.mean - self.mean
        between = sign * self.weight * other.weight / weight * np.outer(shift, shift)
        mean = self.mean + sign * other.weight / weight * shift
        return Moments(weight, mean, self.gram + sign * other.gram + between)

    def compute_squared_errors(self, betas: Floats) -> Floats:
        """Return the weighted sum of squared errors for each row of `betas`, intercept first."""
        residual = np.c_[-betas[:, 1:], np.ones(len(betas))]
        bias = residual @ self.mean - betas[:, 0]
        return np.asarray(((residual @ self.gram) * residual).sum(axis=1) + self.weight * bias**2)

    @property
    def is_varying(self) -> Mask:
        """Mask of the columns of [x, y] that are not constant, up to rounding."""
        return np.asarray(self.gram.diagonal() > (1e-13 * self.mean) ** 2 * self.weight)


_THREAD_POOLS = ThreadpoolController()
_limited = threading.local()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread: more gain little on thin matrices, and compete with our workers."""
    if is_worker_thread() or getattr(_limited, "already", False):
        yield
        return
    _limited.already = True
    try:
        with _THREAD_POOLS.limit(limits=1, user_api="blas"):
            yield
    finally:
        _limited.already = False


def map_row_blocks[T](function: Callable[[slice], T], x: Floats) -> list[T]:
    """Apply `function` to cache-sized row slices of `x`, the same on any thread count."""
    size = _PANEL_ROWS * max(8, _BLOCK_CELLS // (2 + x.shape[1]) // _PANEL_ROWS)
    blocks = [slice(start, start + size) for start in range(0, max(len(x), 1), size)]
    worker_count = max(1, min(count_free_cores(), len(blocks) // _MIN_BLOCKS_PER_WORKER))
    bounds = [index * len(blocks) // worker_count for index in range(worker_count + 1)]
    batches = [blocks[start:stop] for start, stop in pairwise(bounds)]
    with limit_blas_threads():
        return list(chain(*parallel_map(lambda batch: list(map(function, batch)), batches)))


def predict_linear(x: Floats, beta: Floats) -> Floats:
    predicted = np.empty(len(x))
    map_row_blocks(lambda rows: np.add(_multiply(x[rows], beta[1:]), beta[0], predicted[rows]), x)
    return predicted


def _multiply(x: Floats, slopes: Floats) -> Floats:
    """Return `x @ slopes`, avoiding NumPy's slow fallback for a single column."""
    return x[:, 0] * slopes[0] if len(slopes) == 1 else x @ slopes


def compute_moments(x: Floats, y: Floats, weight: Floats | None, centre: bool = True) -> Moments:
    """Compute the weighted moments of [x, y] in one blocked pass."""
    # Sums about a rough centre keep the digits that sums about zero would cancel.
    sample = np.arange(0, len(y), 1 + len(y) // 50)
    if weight is not None and (lowest := weight.min(initial=1)) <= 0:
        weighted_rows = np.flatnonzero(weight > 0)
        sample = weighted_rows[:: 1 + len(weighted_rows) // 50]
    elif weight is not None and lowest == 1 == weight.max(initial=1):
        weight = None
    rough_centre = np.sort(np.c_[x[sample], y[sample]], axis=0)[len(sample) // 2] * centre

    def compute_cross_products(rows: slice) -> Floats:
        block = _centre_block(x, y, weight, rough_centre, rows)
        if block.shape[1] > _MAX_THIN_COLUMNS:
            return block.T @ block
        panels = block.reshape(-1, _PANEL_ROWS, block.shape[1])
        return np.asarray((panels.mT @ panels).sum(axis=0))

    products = np.zeros((len(rough_centre) + 1, len(rough_centre) + 1))
    for block_sums in map_row_blocks(compute_cross_products, x):
        products += block_sums
    total = products[0, 0]
    shift = products[0, 1:] / total * centre
    return Moments(total, rough_centre + shift, products[1:, 1:] - total * np.outer(shift, shift))


def _centre_block(
    x: Floats, y: Floats, weight: Floats | None, centre: Floats, rows: slice
) -> Floats:
    """Return `rows` of [1, x, y]: centred, times root `weight`, and padded to whole panels."""
    count = len(y[rows])
    shape = (count + -count % _PANEL_ROWS, x.shape[1] + 2)
    padded = np.empty(shape, order="F" if x.strides[0] < x.strides[1] else "C")
    padded[count:] = 0
    block = padded[:count]
    block[:, 0] = 1
    np.subtract(x[rows], centre[:-1], out=block[:, 1:-1])
    block[:, -1] = y[rows] - centre[-1]
    if weight is not None:
        block *= np.sqrt(weight[rows])[:, None]
    return padded


def solve_least_squares(
    x: Floats,
    y: Floats,
    weight: Floats | None = None,
    *,
    intercept: bool = True,
    ridge: Floats | None = None,
    moments: Moments | None = None,
) -> LeastSquaresSolution:
    """Minimise the weighted squared error, plus each `ridge` times its squared coefficient.

    The centred, scaled Gram matrix is used when it is well conditioned, and QR when it is not.
    """
    moments = moments or compute_moments(x, y, weight, intercept)
    ridge = np.zeros(x.shape[1]) if ridge is None else ridge
    gram = moments.gram[:-1, :-1] + np.diag(ridge)
    scale = np.sqrt(np.maximum(gram.diagonal(), 0))
    (columns,) = (moments.is_varying[:-1] | (ridge > 0)).nonzero()
    scaled = gram[columns][:, columns] / (scale[columns, None] * scale[columns])
    spectrum = np.linalg.eigvalsh(scaled)
    if not len(columns) or spectrum[0] * MAX_CONDITION_NUMBER > spectrum[-1]:
        inverse = np.linalg.inv(np.linalg.cholesky(scaled).T)
        projected = (moments.gram[columns, -1] / scale[columns]) @ inverse
    else:
        columns, factor, projected = _factorise_by_qr(
            x, y, weight, moments.mean, ridge, scale, columns
        )
        inverse = np.asarray(np.linalg.inv(factor))

    # Each row turns the independent, unit-variance components into one coefficient.
    root = np.zeros((x.shape[1] + 1, intercept + len(columns)))
    root[0, : int(intercept)] = moments.weight**-0.5
    loadings = root[:, int(intercept) :]
    loadings[columns + 1] = inverse / scale[columns, None]
    loadings[0] = -moments.mean[:-1] @ loadings[1:]
    beta = loadings @ projected
    beta[0] += moments.mean[-1]
    return LeastSquaresSolution(beta, root, np.bincount(columns, minlength=x.shape[1]) == 0)


def _factorise_by_qr(
    x: Floats,
    y: Floats,
    weight: Floats | None,
    mean: Floats,
    ridge: Floats,
    scale: Floats,
    columns: Ints,
) -> tuple[Ints, Floats, Floats]:
    """Return the independent `columns`, their scaled triangular factor and the projected target."""
    triangle = np.diag(np.sqrt(np.r_[ridge, 0]))
    for start in range(0, len(y), _QR_ROWS):
        block = _centre_block(x, y, weight, mean, slice(start, start + _QR_ROWS))
        triangle = _compute_r_factor(np.vstack([block[:, 1:], triangle]))
    while True:
        factor = _compute_r_factor(np.c_[triangle[:, columns] / scale[columns], triangle[:, -1]])
        redundant = np.flatnonzero(np.abs(np.diag(factor)[:-1]) < _ALIAS_TOLERANCE)
        if not len(redundant):
            return columns, factor[:-1, :-1], factor[:-1, -1]
        columns = np.delete(columns, redundant[0])


def _compute_r_factor(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def compute_sandwich_covariance(
    x: Floats, solution: LeastSquaresSolution, scores: Floats, cluster: Ints | None = None
) -> Floats:
    """Return the robust covariance of the coefficients; `scores` are the weighted residuals."""

    def compute_cross_products(rows: slice) -> Floats:
        whitened = solution.whiten(x[rows]).T
        whitened *= scores[rows]
        return np.asarray(whitened @ whitened.T)

    if cluster is None:
        meat = np.sum(map_row_blocks(compute_cross_products, x), axis=0)
    else:
        # Whitening is linear, so it can wait until the rows are summed.
        threads = None if len(x) > _BLOCK_CELLS else 1
        sums = parallel_map(
            lambda column: np.bincount(cluster, scores * column), [1, *x.T], threads
        )
        with limit_blas_threads():
            totals = solution.root.T @ np.array(sums)
            meat = totals @ totals.T
    return np.asarray(solution.root @ meat @ solution.root.T)


def find_independent_columns(x: Floats, weight: Floats | None, min_tolerance: float) -> Mask:
    """Mask the columns whose tolerance (1 - R²) on earlier kept columns exceeds `min_tolerance`."""
    gram = compute_moments(x, np.zeros(len(x)), weight).gram[:-1, :-1]
    variance = np.diag(gram).copy()
    is_independent = np.zeros(len(gram), dtype=bool)
    for index in range(len(gram)):
        residual = gram[index, index]
        is_independent[index] = variance[index] > 0 and residual > min_tolerance * variance[index]
        if is_independent[index]:
            gram[index:, index:] -= np.outer(gram[index:, index], gram[index, index:]) / residual
    return is_independent
