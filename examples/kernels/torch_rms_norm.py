"""drift_bench --op=rms_norm --dtype=bf16 --kernel=examples/kernels/torch_rms_norm.py:rms_norm"""

import torch


def rms_norm(x: torch.Tensor, w: torch.Tensor, epsilon: float) -> torch.Tensor:
    """The annotations ask for PyTorch's tensors, and `epsilon` for the problem's."""
    wide = x.float()
    return (w * wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + epsilon)).to(x.dtype)
