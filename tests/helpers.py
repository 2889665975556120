"""Small real models, and ways to run the command."""

import html
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from random import Random

import pytest

ROOT = Path(__file__).parents[1]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# The turn format that Mistral-7B-Instruct-v0.1 was trained on, with its insistence on alternation.
MISTRAL_TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}"
    "{% if (turn.role == 'user') != loop.index is odd %}"
    "{{ raise_exception('roles must alternate') }}"
    "{% elif turn.role == 'user' %}{{ ' [INST] ' + turn.content + ' [/INST]' }}"
    "{% else %}{{ ' ' + turn.content + eos_token }}{% endif %}{% endfor %}"
)


def mistral_tokenizer(scratch):
    from transformers import LlamaTokenizer

    scratch.mkdir(parents=True, exist_ok=True)
    shutil.copy(files("mistral_common") / "data/tokenizer.model.v1", scratch / "tokenizer.model")
    tokenizer = LlamaTokenizer.from_pretrained(scratch, add_bos_token=True)
    tokenizer.chat_template = MISTRAL_TEMPLATE
    return tokenizer


def save_tiny_model(folder, tokenizer, kind="mistral", **changes):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 4096,
        "initializer_range": 0.2,  # Large enough for attention to matter to the output.
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **shape | changes))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def exact(folder, **changes):
    """Model settings under which results are the same on any machine."""
    return {"name": str(folder), "dtype": "float32", "device": "cpu", **changes}


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def by_id(path):
    traces = read_jsonl(path)
    assert len({trace["id"] for trace in traces}) == len(traces)
    return {trace["id"]: trace for trace in traces}


def moves_in(path):
    return {key: (trace["action"], trace["response"]) for key, trace in by_id(path).items()}


def report_text(folder):
    """The words of a run's report, as its reader meets them."""
    page = (Path(folder) / "report.html").read_text("utf-8")
    page = re.sub(r"<(script|style)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def sft_row(prompt, response, weight=1.0, **more):
    return {
        "weight": weight,
        "prompt": [{"role": "user", "content": prompt}],
        "completion": [{"role": "assistant", "content": response}],
        **more,
    }


def adapter_weights(folder):
    from safetensors.torch import load_file

    return load_file(Path(folder) / "adapter_model.safetensors")


def tracked(folder):
    """What TensorBoard holds under a folder: each figure's values, by step."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (path,) = Path(folder).rglob("events.out.tfevents.*")
    events = EventAccumulator(str(path)).Reload()
    names = events.Tags()["scalars"]
    return {name: {each.step: each.value for each in events.Scalars(name)} for name in names}


def public_data(name):
    """Other people's data, which is never committed."""
    folder = os.environ.get("COOPTUNE_PUBLIC_DATA")
    if not folder:
        pytest.skip("set COOPTUNE_PUBLIC_DATA to the folder of public data sets")
    return Path(folder) / name


def past_of(game, history, length=80, seed=0):
    """The first seat's, for a policy that asks no model."""
    from cooptune.games.loading import load_game
    from cooptune.memory import Past

    labels = [f"A{move}" for move in range(len(load_game(game).moves))]
    seen = {"game": load_game(game), "labels": labels, "history": history, "length": length}
    return Past(seat=0, random=Random(seed), state={}, ask=None, prompt=None, place=None, **seen)


def started(match):
    """A planned match's environment, after its opening."""
    from cooptune.playing.staging import environment_for

    environment = environment_for(match)
    environment.reset(match.seed)
    return environment


def run_usage(preview, base):
    """The variables that a card's example leaves. The card is that of `me/tuned`."""
    code = (preview / "README.md").read_text("utf-8").split("```python")[1].split("```")[0]
    for old, new in {"me/tuned": preview, "BASE_MODEL": base, "=120": "=2"}.items():
        code = code.replace(old, str(new))
    exec(code, variables := {})
    return variables


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=400,
        **options,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    assert "gemm_4bit" not in done.stderr, "bitsandbytes warned of a kernel that is never used"
    return done.stdout


def launch_two(*arguments):
    """`accelerate launch` with two CPU processes. Only its multi-GPU launcher starts several."""
    return python(
        *("-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2),
        *("--main_process_ip", "127.0.0.1", "--main_process_port", free_port(), *arguments),
        env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
    )
