"""Whole commands, each in its own process: served play, generating, mining and start-up."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from helpers import read_jsonl
from scripted_server import ChatServer

from cooptune._core.resources import DATA

# Linux gives a child its parent's peak memory to start from, so a small process starts the command.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def cooptune(*arguments):
    """Seconds and peak bytes."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "cooptune", *arguments]
    seconds, peak = subprocess.check_output(list(map(str, command))).split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def spread(values, form):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def server(repeats, slots=32, delay=0.5):
    shares = []
    for _ in range(repeats):
        times = []

        def reply(body, times=times):
            times.append(time.perf_counter())
            return "I look ahead.\n[A0]"

        with ChatServer(reply, slots=slots, delay=delay) as served, TemporaryDirectory() as scratch:
            flags = ["--history", "2,20", "--rounds", 15, "--seeds", 16, "-o", scratch]
            cooptune("play", "--model", "base", "--base-url", served.url, *flags)
        shares.append(len(times) * delay / slots / (max(times) - min(times) + delay))
    print(f"\nServed play: {len(times)} calls at {spread(shares, '.1%')} of capacity", flush=True)


def mine(repeats):
    one_table, rng = read_jsonl(DATA / "one-table.jsonl"), Random(0)
    responses = [trace["response"] for trace in one_table]
    with TemporaryDirectory() as scratch:
        runs = {10_000: [], 100_000: []}
        for count in runs:
            with Path(scratch, f"{count}.jsonl").open("w") as file:
                for number in range(count):
                    text = " → ".join(rng.choices(responses, k=29))
                    trace = rng.choice(one_table) | {"id": number, "response": text}
                    file.write(json.dumps(trace) + "\n")
        for repeat in range(repeats):
            for count, measured in runs.items():
                path = Path(scratch, f"{count}.jsonl")
                measured.append(cooptune("mine", path, "-o", Path(scratch, f"{count}-{repeat}")))
        for count, measured in runs.items():
            seconds, peaks = zip(*measured, strict=True)
            size = Path(scratch, f"{count}.jsonl").stat().st_size / count / 1000
            print(
                f"\nMining {count:,} traces of {size:.1f} kB: {spread(seconds, '.1f')} s, "
                f"{max(peaks) / 1e9:.2f} GB",
                flush=True,
            )


def generate(repeats, count=100_000):
    with TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(repeat)) for repeat in range(repeats)]
        seconds = [cooptune("generate", "--count", count, "-o", folder)[0] for folder in folders]
    print(f"\nGenerating {count:,} scripted traces: {spread(seconds, '.1f')} s", flush=True)


def start_up():
    print(f"\n--help: {spread([cooptune('--help')[0] for _ in range(9)], '.2f')} s", flush=True)
