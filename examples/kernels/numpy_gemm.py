"""drift_bench --shape=64x64x4096 --kernel=examples/kernels/numpy_gemm.py:split_k"""

from __future__ import annotations

import numpy as np


def split_k(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Cuts the sum into parts of 256 terms."""
    starts = range(0, a.shape[-1], 256)
    return np.sum([a[..., i : i + 256] @ b[..., i : i + 256, :] for i in starts], axis=0)
