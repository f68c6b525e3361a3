"""Times a forward pass of distilgpt2 alone and as `drift trace` traces it. The target is 3 times.

Usage: trace_speed.py
"""

import sys
import tempfile
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))
from drift.tracing.job import Job  # noqa: E402
from drift.tracing.tracer import Tracer  # noqa: E402

REPEATS = 7


def seconds(ids):
    start = time.perf_counter()
    with torch.no_grad():
        model(ids)
    return time.perf_counter() - start


model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
worst = 0
for shape in [(1, 9), (8, 9), (8, 128)]:
    ids = torch.randint(1000, shape)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace")
        trace.touch()
        tracer = Tracer(Job(folder, "operations", str(trace)))
        plain, traced = [], []
        for _ in range(REPEATS):
            plain.append(seconds(ids))
            with tracer.hooks.installed():
                traced.append(seconds(ids))
        tracer.finish()
        size = trace.stat().st_size / tracer.operations
    ratio = min(traced) / min(plain)
    worst = max(worst, ratio)
    print(
        f"{shape[0]}x{shape[1]} tokens: {min(plain) * 1e3:.1f} ms alone, {ratio:.2f}x traced"
        f" ({traced[0] / min(plain):.1f} at first, with the weights), {size:.0f} bytes an operation"
    )
sys.exit(worst > 3)
