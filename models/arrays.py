"""Names for the array types that the core passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Sparse = Any
"""A `scipy.sparse.csr_array`. SciPy is slow to import, so only code that makes one does."""

NO_ROWS: Ints = np.zeros(0, np.intp)
