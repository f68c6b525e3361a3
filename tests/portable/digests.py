"""Checks this machine against the published digests: drift portable -- python digests.py

With --write, it publishes them instead.
"""

import json
import sys
from pathlib import Path

import models
import operations
import torch
from models import digest

FILE = Path(__file__).with_suffix(".json")
TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def computed():
    for name in operations.CASES:
        yield name, digest(*(t for d in TYPES.values() for t in operations.results(name, d)))
    yield "random numbers", digest(*operations.random_numbers())
    yield "training", models.train()[0]
    for name in models.MODELS:
        with torch.no_grad():
            output = models.load(name)(models.inputs(name, 1))[0]
        yield name, digest(output)


def main():
    ours = dict(computed())
    if sys.argv[1:] == ["--write"]:
        FILE.write_text(json.dumps(ours, indent=2) + "\n")
    published = json.loads(FILE.read_text())
    wrong = [name for name in {**ours, **published} if ours.get(name) != published.get(name)]
    threads, isa = torch.get_num_threads(), torch.backends.cpu.get_cpu_capability()
    print(f"PyTorch {torch.__version__} on {isa} with {threads} threads: ", end="")
    print(f"these differ: {', '.join(wrong)}" if wrong else f"all {len(ours)} digests agree")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
