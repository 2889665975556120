"""Measure cooptune against its baselines, on the same work and in turn.

python benchmarks/run.py [PART...]    # SmolLM2-135M on the CPU
python benchmarks/run.py --gpu        # Mistral-7B's shape with random weights; no download
"""

import argparse
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For the tokenizer and the server.
os.environ |= {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "TQDM_DISABLE": "1",
}

ON_EITHER = ("play", "play-80", "train", "train-paper")
ON_GPU = (*ON_EITHER, "qlora")
ON_CPU = (*ON_EITHER, "play-growing", "server", "generate", "mine", "help")
PARTS = (*ON_CPU, "qlora")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], help="on the CPU")
    options = parser.parse_args()
    gpu, repeats = options.gpu, options.repeats
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    if "qlora" in options.parts and not gpu:
        parser.error("qlora needs --gpu")

    import commands
    import playing
    import torch
    import training
    from harness import DTYPE, checkpoint, matmul_rate

    os.environ[DTYPE] = options.dtype or "auto"
    if gpu and not torch.cuda.is_available():
        parser.error("--gpu needs a CUDA GPU, and torch finds none")
    machine = torch.cuda.get_device_name() if gpu else f"{torch.get_num_threads()} CPU threads"
    print(
        f"{machine}, torch {torch.__version__}, {checkpoint(gpu).dtype}: matrix products at "
        f"{matmul_rate(gpu) / 1e9:,.0f} GFLOP/s. Medians of {repeats} runs.",
        flush=True,
    )
    parts = {
        "play": lambda: playing.run(gpu, repeats, [2, 20], seeds=8 if gpu else 2),
        "play-80": lambda: playing.run(gpu, repeats, [80], seeds=4 if gpu else 1),
        "play-growing": lambda: playing.run_growing(repeats, seeds=1),
        "train": lambda: training.run(gpu, repeats, "static-first"),
        "train-paper": lambda: training.run(gpu, repeats, "paper"),
        "qlora": lambda: training.run_qlora(repeats),
        "server": lambda: commands.server(repeats),
        "generate": lambda: commands.generate(repeats),
        "mine": lambda: commands.mine(repeats),
        "help": commands.start_up,
    }
    for name in options.parts or (ON_GPU if gpu else ON_CPU):
        parts[name]()


if __name__ == "__main__":
    main()
