"""Compares the `torch` back end's times with torch.utils.benchmark's, in alternating rounds.

Usage: python framework_speed.py build/drift_bench [THREADS [ROUNDS]], in a Python with PyTorch.
"""

import json
import statistics
import subprocess
import sys

import torch
from torch.utils import benchmark

# The problem's flags, the call, and its inputs' shapes.
CASES = [
    ("--shape=64x256x256", "a @ b", {"a": (64, 256), "b": (256, 256)}),
    ("--shape=9x768x3072_nt", "F.linear(a, b)", {"a": (9, 3072), "b": (768, 3072)}),
    ("--shape=1024x1024x1024", "a @ b", {"a": (1024, 1024), "b": (1024, 1024)}),
    ("--op=softmax --shape=256x1024", "F.softmax(x, -1)", {"x": (256, 1024)}),
    (
        "--op=conv_fwd --shape=n4_c64_h28_w28_k64_r3_s3_pad1",
        "F.conv2d(x, w, padding=1)",
        {"x": (4, 64, 28, 28), "w": (64, 64, 3, 3)},
    ),
]


def our_seconds(program, flags, threads):
    command = [program, *flags.split(), f"--python={sys.executable}", "--backend=torch"]
    command += ["--device=cpu", f"--threads={threads}", "--benchmark_filter=/default/", "--runs=1"]
    command += ["--benchmark_min_time=0.5s", "--benchmark_format=json"]
    (row,) = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)[
        "benchmarks"
    ]
    return row["spread"]["median"] / 1e9


def main(program, threads="1", rounds="5"):
    for flags, call, shapes in CASES:
        names = {name: torch.rand(shape) for name, shape in shapes.items()}
        timer = benchmark.Timer(
            call, globals={**names, "F": torch.nn.functional}, num_threads=int(threads)
        )
        pairs = [
            (our_seconds(program, flags, threads), timer.blocked_autorange(min_run_time=0.5).median)
            for _ in range(int(rounds))
        ]
        ratios = sorted(ours / theirs for ours, theirs in pairs)
        print(
            f"{flags:55} {statistics.median(theirs for _, theirs in pairs) * 1e6:8.0f} us; "
            f"ours is {statistics.median(ratios):.2f} of that ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
