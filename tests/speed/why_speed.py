"""Times the README's `drift why --fix` on distilgpt2, and confirms each fix with plain runs.

The target is a minute. Usage, with drift and a python that has transformers on PATH: why_speed.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.chdir(Path(__file__).resolve().parents[2] / "examples")
SIDES = [f"python run.py --batch {batch}" for batch in (1, 8)]

with tempfile.TemporaryDirectory() as folder:
    start = time.perf_counter()
    subprocess.run(["drift", "why", *SIDES, "--fix", f"--json={folder}/why.json"])
    seconds = time.perf_counter() - start
    fixes = json.loads(Path(folder, "why.json").read_text())["fixes"]
print(f"\nIt took {seconds:.0f} s.")
confirmed = []
for fix in fixes:
    if fix["verified"] and "torch." not in fix["setting"]:
        prefix = fix["setting"].removesuffix(" COMMAND")
        outputs = {subprocess.check_output(f"{prefix} {side}", shell=True) for side in SIDES}
        confirmed.append(len(outputs) == 1)
        print(f"Plain runs with {prefix} are {'equal' if confirmed[-1] else 'DIFFERENT'}.")
sys.exit(seconds > 60 or not confirmed or not all(confirmed))
