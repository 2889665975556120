"""Exported GGUF files, in a real llama-server, against the same weights in transformers."""

import shutil
from importlib.resources import files

import httpx2
import pytest
import torch
from helpers import ROOT, save_tiny_model
from llama_server import llama_server
from peft import LoraConfig, get_peft_model
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast
from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX as QWEN

import cooptune
from cooptune import CooptuneError

needs_llama = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server")
TEXT = "Round 1207: You=A0, P2=A1 (−3.5 points).\n\n  They'll   answer, naïvely: [A0] or [A1]? 🙂"  # noqa: RUF001
LLAMA_3_ROPE = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA_3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
CHATML = ("<|im_end|>", "<|im_start|>")
FAMILIES = {
    "qwen2": (QWEN, "qwen2_5", CHATML, {"tie_word_embeddings": True}),
    "qwen3": (QWEN, "qwen3", CHATML, {"head_dim": 32, "vocab_size": 700}),
    "llama": (
        *(QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|"), "llama3"),
        ("<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"),
        {"rope_parameters": LLAMA_3_ROPE},
    ),
}


def small_tokenizer(pattern, template, special):
    """One that cuts words as the family's own does, with merges learnt from the licence."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    core.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, show_progress=False)
    core.train_from_iterator([(ROOT / "LICENSE").read_text("utf-8"), "1207 " * 99], trainer)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token=special[0],
        extra_special_tokens=[*special[1:]],
    )
    tokenizer.chat_template = (files("trl") / f"chat_templates/{template}.jinja").read_text("utf-8")
    return tokenizer


def adapted(base, folder, **settings):
    settings = {"target_modules": "all-linear", "r": 4, "init_lora_weights": False} | settings
    tuned = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(**settings))
    tuned.save_pretrained(folder)
    return tuned.eval()


@needs_llama
@pytest.mark.parametrize(
    ("kind", "merge"),
    [
        *[("mistral", True), ("mistral", False), ("tekken", True)],
        *[("llama", False), ("qwen2", True), ("qwen3", False)],
    ],
)
def test_it_reads_the_same_tokens_and_gives_the_same_chances(
    tmp_path, tiny, tokenizer, kind, merge
):
    if kind in FAMILIES:
        tokenizer = small_tokenizer(*FAMILIES[kind][:3])
        tiny = save_tiny_model(tmp_path / "base", tokenizer, kind, **FAMILIES[kind][3])
    elif kind == "tekken":  # The tokenizer of Mistral's later models.
        path = str(files("mistral_common") / "data/tekken_240911.json")
        tokenizer = convert_tekken_tokenizer(path, tokenizer.chat_template)
        tiny = save_tiny_model(tmp_path / "base", tokenizer)
    tuned = adapted(tiny, tmp_path / "adapter", use_rslora=kind == "llama")
    folder = cooptune.export(tmp_path / "adapter", tmp_path / "out", format="gguf", merge=merge)
    parts = ["model.gguf"] if merge else ["base.gguf", "--lora", folder / "adapter.gguf"]
    messages = [{"role": "user", "content": TEXT}]
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    expected = tuned(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
    with llama_server(folder / parts[0], *parts[1:], "--threads", 1) as (url, _):

        def post(path, **body):
            return httpx2.post(url.removesuffix("v1") + path, json=body, timeout=60).json()

        prompt = post("apply-template", messages=messages)["prompt"]
        assert post("tokenize", content=prompt, add_special=True)["tokens"] == ids
        answer = post("completion", prompt=ids, n_predict=1, n_probs=5, grammar='root ::= "a"')
    for each in answer["completion_probabilities"][0]["top_logprobs"]:
        assert each["logprob"] == pytest.approx(expected[each["id"]].item(), abs=0.03)


def test_the_modelfile_has_the_models_own_template(tmp_path, adapter):
    folder = cooptune.export(adapter, tmp_path, format="gguf", merge=False, dtype="bfloat16")
    text = (folder / "Modelfile").read_text("utf-8")
    assert text.startswith("FROM ./base.gguf\nADAPTER ./adapter.gguf\nTEMPLATE ")
    assert '{{ else }}{{ " [INST] " }}{{ end }}' in text and text.endswith('" [/INST]" }}"""\n')


def test_what_llama_cpp_would_run_wrongly_is_refused_by_name(tmp_path, tiny, tokenizer):
    yarn = {"rope_parameters": {"rope_type": "yarn", "rope_theta": 1e4, "factor": 2.0}}
    words = small_tokenizer(r"\w+", "qwen2_5", CHATML)
    cases = {
        "this model is gemma2": (save_tiny_model(tmp_path / "a", tokenizer, "gemma2"), {}),
        "with yarn positions": (save_tiny_model(tmp_path / "b", tokenizer, **yarn), {}),
        "tokenizer is not of a kind": (save_tiny_model(tmp_path / "c", words, "llama"), {}),
        "more than a plain LoRA": (tiny, {"use_dora": True}),
    }
    for message, (base, settings) in cases.items():
        adapted(base, tmp_path / message, **settings)
        with pytest.raises(CooptuneError, match=message):
            cooptune.export(tmp_path / message, tmp_path / "out", format="gguf", merge=False)
    assert not (tmp_path / "out").exists()
