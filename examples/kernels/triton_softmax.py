"""drift_bench --op=softmax --kernel=examples/kernels/triton_softmax.py:softmax

It needs a GPU, or TRITON_INTERPRET=1.
"""

# mypy: ignore-errors
import torch
import triton
import triton.language as tl


@triton.jit
def _one_row(x, y, width, block: tl.constexpr):
    columns = tl.arange(0, block)
    places, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + places, mask=inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(y + places, weights / tl.sum(weights, axis=0), mask=inside)


def softmax(x: torch.Tensor) -> torch.Tensor:
    rows, width = x.shape
    y = torch.empty_like(x)
    _one_row[(rows,)](x, y, width, block=triton.next_power_of_2(width))
    return y


softmax.op = "softmax"
