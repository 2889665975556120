"""One round of many matches, with exactly 64 new tokens a decision."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import psutil
import torch
from harness import Timing, checkpoint, clock, compare, forward_flops
from llama_server import llama_server
from transformers import GenerationConfig

from cooptune.games.game import PAPER_GAMES
from cooptune.models.gguf.writing import write_model
from cooptune.models.interface import Request, user_message
from cooptune.models.local.attention import shared_prefixes
from cooptune.models.local.chat import ChatFormat, shared_length
from cooptune.models.local.model import LocalModel
from cooptune.playing.config import PlayConfig
from cooptune.playing.plan import plan_matches
from cooptune.playing.prompting import Prompter

NEW_TOKENS = 64
SAMPLING = {"do_sample": True, "temperature": 0.7, "top_k": 0, "max_new_tokens": NEW_TOKENS}


def chats(history, seeds, past=80):
    config = PlayConfig.of(model="-", games=PAPER_GAMES, history=history, seeds=seeds, opening=past)
    matches = plan_matches(config)
    views = (Prompter(match, member) for match in matches for member in match.members)
    return [user_message(view.sample_prompt()) for view in views]


def timing(base, seconds, prompts, shared=0):
    tokens = sum(map(len, prompts)) - shared + len(prompts) * (NEW_TOKENS - 1)
    return Timing(seconds, len(prompts), forward_flops(base, tokens, len(prompts) * NEW_TOKENS))


def ours(gpu, asked, before=()):
    """`before` has each seat's prompt of the round before, which is played untimed."""
    base = checkpoint(gpu)
    base.chat = ChatFormat(base.chat.tokenizer)
    base.chat.stop_ids = frozenset()
    model = LocalModel(base)
    for seat, messages in enumerate(before):
        model.submit(Request("", messages, 0, 1, thread=str(seat), is_continued=True))
    while model.work():
        pass
    start = clock()
    replies = [
        model.submit(Request("", messages, seed, NEW_TOKENS, 0.7, thread=str(seed)))
        for seed, messages in enumerate(asked)
    ]
    while model.work():
        pass
    seconds = clock() - start
    base.chat = ChatFormat(base.chat.tokenizer)
    assert {reply.result().completion_tokens for reply in replies} == {NEW_TOKENS}
    prompts = list(map(base.chat.prompt_ids, asked))
    shared = dict(shared_prefixes(prompts))
    for seat, messages in enumerate(before):
        shared[seat] = shared_length(base.chat.prompt_ids(messages), prompts[seat])
    return timing(base, seconds, prompts, sum(shared.values()))


def llama_cpp(asked, before=(), flash="on"):
    """A slot for each decision, with the weights in our precision and its own cache of prompts."""
    base = checkpoint(False)
    prompts = list(map(base.chat.prompt_ids, asked))
    context = len(asked) * (max(map(len, prompts)) + NEW_TOKENS + 8)
    options = [
        "--parallel",
        len(asked),
        "--ctx-size",
        context,
        "--threads",
        torch.get_num_threads(),
        "--flash-attn",
        flash,
    ]
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(len(asked)) as pool:
        path = Path(scratch, "model.gguf")
        write_model(base.load(), base.chat, path, str(base.dtype).removeprefix("torch."))
        with llama_server(path, *options) as (url, server):

            def ask(tokens, slot, messages):
                body = {"messages": messages, "max_tokens": tokens, "ignore_eos": True}
                body |= {"temperature": 0.7, "id_slot": slot}
                answer = httpx2.post(f"{url}/chat/completions", json=body, timeout=None).json()
                assert answer["usage"]["completion_tokens"] == tokens

            list(pool.map(partial(ask, 1), count(), before))
            start = clock()
            list(pool.map(partial(ask, NEW_TOKENS), count(), asked))
            result = timing(base, clock() - start, prompts)
            result.peak = psutil.Process(server.pid).memory_info().rss
    return result


def llama_cpp_variants(*work):
    """On a CPU its flash attention reads prompts faster and writes more slowly, so both run."""
    modes = ("on", "off") if shutil.which("llama-server") else ()
    return {
        f"llama.cpp, flash attention {flash}": partial(llama_cpp, *work, flash=flash)
        for flash in modes
    }


def generate(gpu, asked, batch_size):
    base = checkpoint(gpu)
    model, tokenizer = base.load().eval(), base.chat.tokenizer
    start = clock()
    prompts = list(map(base.chat.prompt_ids, asked))
    for first in range(0, len(prompts), batch_size):
        batch = {"input_ids": prompts[first : first + batch_size]}
        inputs = tokenizer.pad(batch, padding_side="left", return_tensors="pt").to(base.device)
        model.generate(**inputs, **SAMPLING, min_new_tokens=NEW_TOKENS)
    return timing(base, clock() - start, prompts)


def generate_batch(gpu, asked):
    base = checkpoint(gpu)
    model = base.load().eval()
    start = clock()
    prompts = list(map(base.chat.prompt_ids, asked))
    with torch.no_grad():
        replies = model.generate_batch(
            prompts, GenerationConfig(**SAMPLING, eos_token_id=-1), progress_bar=False
        )
    seconds = clock() - start
    # It logs its errors and does not raise them.
    assert [len(reply.generated_tokens) for reply in replies.values()] == [NEW_TOKENS] * len(asked)
    return timing(base, seconds, prompts)


def run_growing(repeats, seeds):
    """The round in which a window of 80 fills, after the round before it."""
    asked, before = chats([80], seeds), chats([80], seeds, past=79)
    variants = {
        "cooptune": partial(ours, False, asked, before),
        "padded `generate`": partial(generate, False, asked, len(asked)),
        **llama_cpp_variants(asked, before),
    }
    compare(
        f"Play: {len(asked)} decisions, history growing to 80",
        "decisions",
        variants,
        False,
        repeats,
    )


def run(gpu, repeats, history, seeds):
    asked = chats(history, seeds)
    # Four of evenly spaced lengths, since all of them one at a time would take many minutes.
    by_length = sorted(asked, key=lambda messages: len(messages[0]["content"]))
    sample = [by_length[(2 * number + 1) * len(asked) // 8] for number in range(4)]
    variants = {
        "cooptune": partial(ours, gpu, asked),
        "one `generate` a decision": partial(generate, gpu, sample, 1),
        "padded `generate`": partial(generate, gpu, asked, len(asked)),
    }
    if gpu:
        # On a CPU it is slower than one `generate` a decision, and takes most of the memory.
        variants["`generate_batch`"] = partial(generate_batch, gpu, asked)
        ours(gpu, sample), generate(gpu, sample, 4)  # Untimed, while kernels load.
    else:
        variants |= llama_cpp_variants(asked)
    compare(f"Play: {len(asked)} decisions, history {history}", "decisions", variants, gpu, repeats)
