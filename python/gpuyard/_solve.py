"""Sparse linear systems on a device. NumPy and SciPy are imported on first use."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._errors import InputError, NotConverged

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import ArrayLike, NDArray


class Solution(NamedTuple):
    x: NDArray[float64]
    converged: bool
    iterations: int
    relative_residual: float
    """The true one, recomputed in double."""
    method: str
    notes: list[str]
    ledger: dict[str, Any]
    """What the device did, as in docs/solve.md."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.x.astype(dtype or self.x.dtype, copy=bool(copy))


def _doubles(values: ArrayLike, what: str) -> NDArray[float64]:
    import numpy as np

    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} must be of real numbers, not of {array.dtype}")
    return np.require(array, np.float64, ["C", "A"])


def _columns(vectors: ArrayLike | None, what: str) -> list[NDArray[float64]]:
    if vectors is None:
        return []
    array = _doubles(vectors, what)
    return [column.copy() for column in array.reshape(len(array), -1).T]


def _default_device() -> str:
    for gpu in _native.solving_gpus():
        return gpu
    warnings.warn("there is no GPU, so the CPU solves; say device='cpu' to mean that", stacklevel=3)
    return "cpu"


class Solver:
    """Keeps a matrix and its multigrid hierarchy on a device, for many solves.

    The options are those of `gpuyard solve`. The two spaces have a vector in each column.
    """

    def __init__(
        self,
        matrix: Any,
        *,
        device: str | None = None,
        rtol: float = 1e-8,
        atol: float = 0,
        max_iterations: int = 10000,
        method: str = "auto",
        preconditioner: str = "auto",
        precision: str = "auto",
        block_size: int = 1,
        near_null_space: ArrayLike | None = None,
        null_space: ArrayLike | None = None,
    ) -> None:
        options = {
            "rtol": float(rtol),
            "atol": float(atol),
            "max_iterations": int(max_iterations),
            "method": method,
            "preconditioner": preconditioner,
            "precision": precision,
            "block_size": int(block_size),
        }
        self._native = _native.Solver(
            device or _default_device(),
            options,
            _columns(near_null_space, "near_null_space"),
            _columns(null_space, "null_space"),
        )
        self.update(matrix)

    def update(self, matrix: Any) -> None:
        """Takes a new matrix. If its pattern is the last one's, only its values are uploaded."""
        import numpy as np
        from scipy.sparse import csr_matrix

        rows = matrix.tocsr() if hasattr(matrix, "tocsr") else csr_matrix(matrix)
        if len(rows.shape) != 2 or rows.shape[0] != rows.shape[1]:
            raise InputError(f"the matrix has the shape {rows.shape}, and must be square")
        if max(rows.nnz, rows.shape[0]) >= 2**31:
            raise InputError("a matrix has fewer than 2^31 rows and entries")
        arrays = (
            np.ascontiguousarray(rows.indptr, np.uint32),
            np.ascontiguousarray(rows.indices[: rows.nnz], np.uint32),
            _doubles(rows.data[: rows.nnz], "the matrix"),
        )
        self._native.set_matrix(*map(_native.Memory, arrays))
        self._rows: int = rows.shape[0]

    def solve(self, b: ArrayLike, x0: ArrayLike | None = None) -> Solution:
        """Raises NotConverged, whose `solution` is the best that was found."""
        import numpy as np

        right = self._vector(b, "b")
        x = np.zeros(self._rows) if x0 is None else self._vector(x0, "x0").copy()
        solution = Solution(x, **self._native.solve(_native.Memory(right), _native.Memory(x)))
        if solution.converged:
            return solution
        error = NotConverged(
            f"the relative residual is {solution.relative_residual:.2e} after "
            f"{solution.iterations} iterations: {'; '.join(solution.notes)}"
        )
        error.solution = solution
        raise error

    def _vector(self, values: ArrayLike, what: str) -> NDArray[float64]:
        vector = _doubles(values, what)
        if vector.shape not in ((self._rows,), (self._rows, 1)):
            raise InputError(
                f"{what} has the shape {vector.shape}, and must have {self._rows} rows"
            )
        return vector.reshape(-1)


def solve(matrix: Any, b: ArrayLike, x0: ArrayLike | None = None, **options: Any) -> Solution:
    """Solves `matrix @ x = b` for a SciPy sparse matrix, with the options of Solver."""
    return Solver(matrix, **options).solve(b, x0)
