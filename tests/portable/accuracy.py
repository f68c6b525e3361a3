"""Holds each element-wise function of one argument to the error that docs/portable.md states.

Usage: accuracy.py [FUNCTION...]. It tries all 2^32 inputs, which takes about a minute for each.
"""

import math
import re
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

from drift.portable_torch import calls, library  # noqa: E402

NAMES = library.FUNCTIONS[library.FUNCTIONS.index("cube") :]
CHUNK = 1 << 15
# In f64, and in forms that do not cancel. The clamps give the limits at minus infinity.
REFERENCES = {
    "cube": lambda x: x * x * x,
    "silu": lambda x: x.clamp(min=-200) * x.clamp(min=-200).sigmoid(),
    "gelu": lambda x: x.clamp(min=-20) * (x.clamp(-20, 20) * -math.sqrt(0.5)).erfc() / 2,
    "gelu_tanh": lambda x: (
        x.clamp(min=-20)
        * ((x + 0.044715 * x**3) * math.sqrt(8 / math.pi)).clamp(-300, 300).sigmoid()
    ),
}


def stated():
    rows = re.findall(r"^\| (`.*`) \| (\d\.\d+) \|$", (ROOT / "docs/portable.md").read_text(), re.M)
    return {name: float(limit) for names, limit in rows for name in re.findall(r"`(\w+)`", names)}


def errors(got, exact):
    """In ULP of the exact value. A wrong NaN or sign of zero is infinitely bad."""
    # Overflow counts as rounding to 2^128.
    ours, exact = got.double().clamp_(-(2.0**128), 2.0**128), exact.clamp(-(2.0**128), 2.0**128)
    binade = (exact.view(torch.int64) & 0x7FF << 52).view(torch.float64).clamp_(2.0**-126, 2.0**127)
    error = ours.sub_(exact).abs_().div_(binade).mul_(2.0**23).nan_to_num_(math.inf)
    error.masked_fill_(got.signbit() != exact.signbit(), math.inf)
    return error.masked_fill_(got.isnan() & exact.isnan(), 0)


def worst(name, x):
    """The largest error on these inputs, and its input."""
    reference = REFERENCES.get(name) or getattr(torch, name)
    error, at = errors(calls.apply_to(name, x), reference(x.double())).max(0)
    return error.item(), x[at].item()


def main(names):
    torch.set_num_threads(1)
    limits, steps, failed = stated(), torch.arange(CHUNK, dtype=torch.int32), False
    for name in names:
        starts = range(-(1 << 31), 1 << 31, CHUNK)
        error, x = max(worst(name, (steps + start).view(torch.float32)) for start in starts)
        print(f"{name}: {error:.4f} ULP at {x.hex()}, against {limits[name]}", flush=True)
        failed |= error > limits[name]
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or NAMES))
