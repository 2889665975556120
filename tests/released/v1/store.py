"""The jobs whose folders are in stored.tar.gz. Release 1 wrote them, so they are never rewritten.

To see how, check out commit 01d8472 and run this file with that checkout's `src` on PYTHONPATH.
"""

import shutil
import signal
from contextlib import chdir, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import cooptune
from cooptune.memory import Note, NoteStore

MODEL = {"name": "model", "dtype": "float32", "device": "cpu"}
PLAY = {"games": "trust", "history": 2, "rounds": 2, "seeds": 2, "max_new_tokens": 4}
MINE = {"sample": 40, "balance": True, "validation_share": 0.1}
TRAIN = {
    "max_steps": 4,
    "max_length": 1024,
    "accumulation": 1,
    "learning_rate": 0.02,
    "lora": {"r": 2, "dropout": 0},
}
RECIPE = {"model": MODEL, "mine": MINE, "train": TRAIN, "eval": PLAY}
STUDY = {"model": MODEL, "adapter": "adapter", "opening": 2, **PLAY}
DROPPED_ARMS = {"trained": {"history-following": None, "matched": None, "random": None}}
WITH_NOTES = {"opponent": "always-defect", "memory": {"policy": "notes"}}

JOBS = {
    "traces": lambda **more: cooptune.play("traces", **{"model": MODEL} | PLAY | more),
    "data": lambda **more: cooptune.mine("starter", "data", **MINE | more),
    "adapter": lambda **more: cooptune.train("data", "adapter", **{"model": MODEL} | TRAIN | more),
    "eval": lambda **more: cooptune.evaluate(
        "eval", **{"model": MODEL, "adapter": "adapter"} | PLAY | more
    ),
    "study": lambda **more: cooptune.study("controls", "study", **STUDY | DROPPED_ARMS | more),
    "recipe": lambda **more: cooptune.run("quickstart", "recipe", **RECIPE | more),
    "notes": lambda **more: cooptune.play("notes", **{"model": MODEL} | PLAY | WITH_NOTES | more),
}


def save_model():
    """A random Llama with a token for each byte, which is small enough to commit."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = Tokenizer(models.BPE({token: n for n, token in enumerate(alphabet)}, []))
    tokens.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokens.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokens, eos_token="</s>")
    tokenizer.chat_template = (
        "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}</s>{% endfor %}"
        "{% if add_generation_prompt %}assistant: {% endif %}"
    )
    shape = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=4096,
        initializer_range=0.2,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(shape).save_pretrained("model")
    tokenizer.save_pretrained("model")


def save_notes():
    store = NoteStore("notes")
    first = store.add(Note(text="Be kind.", topic="manner"))
    store.correct(first.id, text="Choose {defect}.", when="partner-defected", then="defect")
    store.delete(store.add(Note(text="Forget this.")).id)


def train_half():
    """The job `adapter`, with Ctrl-C pressed in its second step."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    steps = count(1)

    def interrupt(*unused):
        if next(steps) == 2:
            signal.raise_signal(signal.SIGINT)

    with register_optimizer_step_post_hook(interrupt), suppress(KeyboardInterrupt):
        cooptune.train("data", "interrupted", model=MODEL, **TRAIN)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("stored")
    with TemporaryDirectory() as scratch, chdir(scratch):
        save_model()
        save_notes()
        for job in JOBS.values():
            job()
        train_half()
        cooptune.evaluate("three-seeds", model=MODEL, adapter="adapter", **PLAY | {"seeds": 3})
        for drawn in [*Path().rglob("figures"), *Path().rglob("tables")]:
            shutil.rmtree(drawn)
        for page in Path().rglob("*.html"):
            page.unlink()
        shutil.make_archive(str(archive), "gztar")
