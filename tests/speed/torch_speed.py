"""Whole models in f32: the speed under drift.portable() as a share of stock eager PyTorch's.

Usage: torch_speed.py [--threads N] [--rounds N] [WORK...]. The two take turns in one process.
"""

import argparse
import contextlib
import statistics
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "tests/portable")]

import drift  # noqa: E402
from models import load  # noqa: E402

TARGET = 0.9


def prefill(model):
    tokens = torch.randint(100, 40000, (1, 512))
    return lambda: model(tokens, logits_to_keep=1)


def decode(model):
    """16 tokens, after 128."""
    tokens = torch.randint(100, 40000, (1, 144))
    cache = model(tokens[:, :128]).past_key_values

    def steps():
        for token in tokens[:, 128:].split(1, 1):
            model(token, past_key_values=cache)
        cache.crop(-16)

    return steps


def classify(model):
    images = torch.randn(8, 3, 224, 224)
    return lambda: model(images)


WORK = {
    "prefill:distilgpt2": prefill,
    "prefill:smollm2": prefill,
    "decode:distilgpt2": decode,
    "decode:smollm2": decode,
    "batch8:resnet50": classify,
}


def seconds(work, scope):
    # With one thread, its own clock leaves out what else the machine does.
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    with scope:
        work()
        start = clock()
        work()
        return clock() - start


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("names", metavar="WORK", nargs="*", help=", ".join(WORK))
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    print(f"PyTorch {torch.__version__}, {arguments.threads} threads")
    missed = False
    for name in arguments.names or WORK:
        work = WORK[name](load(name.partition(":")[2]))
        pairs = [
            (seconds(work, contextlib.nullcontext()), seconds(work, drift.portable()))
            for _ in range(arguments.rounds)
        ]
        stock, ours = (1000 * statistics.median(times) for times in zip(*pairs))
        ratios = [a / b for a, b in pairs]
        ratio = statistics.median(ratios)
        print(
            f"{name:20} stock {stock:6.0f} ms, portable {ours:6.0f} ms: "
            f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )
        missed |= ratio < TARGET
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
