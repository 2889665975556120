"""Run the GPU tests and benchmarks, with no download, and write their figures to one file.

python benchmarks/gpu_check.py [FILE]    # `make gpu-check` runs this
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

from cooptune.models.local.machine import why_no_gpu

ROOT = Path(__file__).parents[1]
SECONDS = 460
BENCHMARK = ["benchmarks/run.py", "--gpu", "--repeats", "1"]
# The most needed first, each with the most time that it may take from the others.
STEPS = {
    "Tests": (["-m", "pytest", "tests/models/local/test_gpu.py", "-q", "--tb=short"], 180),
    "QLoRA": ([*BENCHMARK, "qlora"], 70),
    "Play and training": ([*BENCHMARK, "play", "train", "play-80", "train-paper"], SECONDS),
}


def run(arguments, seconds):
    """What the step printed, and whether it ended well. A step out of time keeps its output."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "cwd": ROOT}
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
    try:
        done = subprocess.run([sys.executable, *arguments], timeout=seconds, env=offline, **options)
    except subprocess.TimeoutExpired as late:
        printed = (late.stdout or b"").decode(errors="replace")
        return f"{printed}\nStopped after {seconds:.0f} s.", False
    return done.stdout.decode(errors="replace"), done.returncode == 0


def main(path):
    if not torch.cuda.is_available():
        sys.exit(f"Nothing was checked: {why_no_gpu()}.")
    deadline, failed = time.monotonic() + SECONDS, []
    report = f"# {torch.cuda.get_device_name()}, torch {torch.__version__}\n"
    for title, (arguments, most) in STEPS.items():
        print(f"{title}...", flush=True)
        printed, passed = run(arguments, max(1, min(most, deadline - time.monotonic())))
        failed += [] if passed else [title]
        report += f"\n## {title}{'' if passed else ': not finished'}\n\n```\n{printed}\n```\n"
        path.write_text(report, encoding="utf-8")
    print(f"Wrote {path}")
    if failed:
        sys.exit(f"Not finished: {', '.join(failed)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "gpu-check.md"))
