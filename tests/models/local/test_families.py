"""Train, play and export each family of chat models."""

import shutil
from importlib.resources import files

import pytest
import torch
from families import FAMILIES, SAID, byte_tokenizer, save_family
from helpers import adapter_weights, exact, read_jsonl, run_usage, sft_row, write_jsonl
from peft import PeftModel
from transformers import AutoConfig, AutoTokenizer

import cooptune
from cooptune import CooptuneError
from cooptune.models.adapters import trained_layers
from cooptune.models.interface import Choice, Request, user_message
from cooptune.models.local.chat import ChatFormat
from cooptune.models.local.decoding import Decoding
from cooptune.models.local.machine import model_class
from cooptune.traces.moves import read_move

pytestmark = pytest.mark.slow

ASKED = user_message("Move?")
ONE_ROUND = {"games": "trust", "history": 0, "rounds": 1, "seeds": 1, "temperature": 0}
TRAIN = {"max_steps": 2, "batch_size": 2, "accumulation": 1, "warmup": 0, "learning_rate": 0.02}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rows = [sft_row("Move?", SAID), sft_row("And what now?", "Look ahead.\n[A1]")]
    return write_jsonl(tmp_path_factory.mktemp("data") / "train.jsonl", rows).parent


def chat_of(name):
    return ChatFormat(byte_tokenizer(FAMILIES[name]), (), FAMILIES[name].values)


def load(folder):
    return model_class(AutoConfig.from_pretrained(folder)).from_pretrained(folder).eval()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_turn_is_trained_in_the_familys_own_form_and_read_back(name):
    family, chat = FAMILIES[name], chat_of(name)
    *said, end = chat.completion_ids(ASKED, SAID)
    assert chat.tokenizer.decode([*said, end]) == family.turn
    assert end in chat.stop_ids and not chat.stop_ids & set(said)
    thinks = SAID not in family.turn
    assert chat.decode(said) == ("<think>\nPlan ahead.\n</think>\n[A0]" if thinks else SAID)
    assert chat.completion_ids(ASKED, chat.decode(said)) == [*said, end]


@pytest.mark.parametrize(
    ("name", "turn"),
    [
        ("qwen3-off", f"{SAID}<|im_end|>"),
        ("mistral-3", "[THINK]Plan ahead.[/THINK][A0]</s>"),
        ("llama-3", "<think>\nPlan ahead.\n</think>\n[A0]<|eot_id|>"),
    ],
)
def test_a_teachers_thinking_is_kept_by_a_model_that_would_not_think(name, turn):
    chat = chat_of(name)
    ids = chat.completion_ids(ASKED, "<think>\nPlan ahead.\n</think>\n[A0]")
    assert chat.tokenizer.decode(ids) == turn


@pytest.mark.parametrize("name", ["qwen3", "qwen3-thinking", "gemma-4-on", "gpt-oss"])
def test_thinking_that_never_ends_states_no_move_and_is_closed_before_one_is_forced(name):
    chat = chat_of(name)
    opening, _, closing = FAMILIES[name].turn.partition("[A0]")[0].partition("Plan ahead.")
    drawn = chat.tokenizer.encode(f"{opening}I choose [A0]", add_special_tokens=False)
    choice = Choice(("\n[A0]", "\n[A1]"), lambda text: True)
    row = Decoding(Request("", ASKED, 0, len(drawn), choice=choice), [1], chat, 999)
    read = [row.advance(token, torch.zeros(300)) for token in drawn]
    read += iter(lambda: row.advance(0, torch.zeros(300)), None)
    assert chat.tokenizer.decode(read) == f"{opening}I choose [A0]{closing}\n[A"
    assert len(read) <= row.room and read_move(row.reply().text, ["A0", "A1"]) is None


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_trains_plays_and_exports(tmp_path, data, name):
    family = FAMILIES[name]
    base = save_family(tmp_path / "base", family)
    model = exact(base, chat_template_kwargs=family.values)
    adapter = cooptune.train(data, tmp_path / "adapter", model=model, **TRAIN)
    weights = adapter_weights(adapter)
    assert set(trained_layers(adapter)) == family.layers
    assert all(each.any() for each in weights.values()) and "vision" not in " ".join(weights)

    # The template's values come with the adapter.
    played = cooptune.play(
        tmp_path / "play", model=exact(base), adapter=adapter, max_new_tokens=4, **ONE_ROUND
    )
    tuned, tokenizer = PeftModel.from_pretrained(load(base), adapter), byte_tokenizer(family)
    for trace in read_jsonl(played):
        inputs = tokenizer.apply_chat_template(
            user_message(trace["prompt"]),
            add_generation_prompt=True,
            return_tensors="pt",
            **family.values,
        )
        ids = tuned.generate(**inputs, max_new_tokens=4, do_sample=False)[0]
        assert trace["prompt_tokens"] == inputs.input_ids.shape[1]
        assert trace["response"] == chat_of(name).decode(ids[trace["prompt_tokens"] :].tolist())

    merged, probe = cooptune.export(adapter, tmp_path / "merged"), torch.arange(5, 40)[None]
    expected = tuned(input_ids=probe).logits
    torch.testing.assert_close(load(merged)(probe).logits, expected, atol=2e-3, rtol=0)
    assert (load(base)(probe).logits - expected).abs().max() > 0.02
    asking = {"conversation": ASKED, "tokenize": False, "add_generation_prompt": True}
    exported = AutoTokenizer.from_pretrained(merged).apply_chat_template(**asking)
    assert exported == tokenizer.apply_chat_template(**asking, **family.values)

    cooptune.publish(adapter, "me/tuned", preview=tmp_path / "card")
    torch.testing.assert_close(run_usage(tmp_path / "card", base)["model"](probe).logits, expected)


def test_an_adapter_on_a_tied_embedding_is_merged_into_that_alone(tmp_path, data):
    base, probe = save_family(tmp_path / "base", FAMILIES["llama-3"]), torch.arange(5, 105)[None]
    lora = {"target_modules": "q_proj,embed_tokens"}
    adapter = cooptune.train(data, tmp_path / "adapter", model=exact(base), lora=lora, **TRAIN)
    expected = PeftModel.from_pretrained(load(base), adapter)(probe).logits
    merged = load(cooptune.export(adapter, tmp_path / "merged"))
    torch.testing.assert_close(merged(probe).logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("target", ["q_proj", "o_prog", "lm_head"])
def test_a_target_that_matches_nothing_is_an_error(tmp_path, data, target):
    base, lora = save_family(tmp_path, FAMILIES["phi"]), {"target_modules": ["o_proj", target]}
    with pytest.raises(CooptuneError, match=f"target_modules.* no {target} .*qkv_proj"):
        cooptune.train(data, tmp_path / "adapter", model=exact(base), lora=lora)


def test_the_top_blocks_of_a_model_with_a_vision_tower_and_the_card_of_what_was_trained(
    tmp_path, data
):
    base, lora = save_family(tmp_path / "base", FAMILIES["gemma-3"]), {"top_blocks": 1}
    adapter = cooptune.train(data, tmp_path / "a", model=exact(base), lora=lora, **TRAIN)
    assert all("language_model.layers.1." in name for name in adapter_weights(adapter))
    base = save_family(tmp_path / "phi", FAMILIES["phi"])
    adapter = cooptune.train(data, tmp_path / "b", model=exact(base), **TRAIN)
    cooptune.publish(adapter, "me/tuned", preview=tmp_path / "card")
    card = (tmp_path / "card/README.md").read_text("utf-8")
    assert "on `down_proj, gate_up_proj, o_proj, qkv_proj`." in card


def test_a_seats_adapter_brings_its_template_values_and_two_sets_are_refused(tmp_path, data):
    base, values = save_family(tmp_path / "base", FAMILIES["qwen3"]), {"enable_thinking": False}
    thinking = cooptune.train(data, tmp_path / "on", model=exact(base), **TRAIN)
    model = exact(base, chat_template_kwargs=values)
    plain = cooptune.train(data, tmp_path / "off", model=model, **TRAIN)
    settings = ONE_ROUND | {"model": exact(base), "max_new_tokens": 1}
    seats = {2: {"model": exact(base, batch_size=1), "adapter": plain}}
    for trace in read_jsonl(cooptune.play(tmp_path / "seat", seats=seats, **settings)):
        chat = chat_of("qwen3-off" if trace["seat"] == 2 else "qwen3")
        assert trace["prompt_tokens"] == len(chat.prompt_ids(user_message(trace["prompt"])))
    arms = {"on": {"adapter": thinking}, "off": {"adapter": plain}}
    with pytest.raises(CooptuneError, match=r"different model\.chat_template_kwargs"):
        cooptune.play(tmp_path / "both", arms=arms, **settings)


def test_a_model_that_also_has_mistrals_own_tokenizer_file_plays(tmp_path, tiny):
    both = shutil.copytree(tiny, tmp_path / "both")
    shutil.copy(files("mistral_common") / "data/tekken_240718.json", both / "tekken.json")
    settings = {"games": "trust", "history": 1, "rounds": 1, "seeds": 1, "max_new_tokens": 3}
    plain, beside = (
        cooptune.play(tmp_path / name, model=exact(folder), **settings).traces["response"].tolist()
        for name, folder in (("a", tiny), ("b", both))
    )
    assert plain == beside
