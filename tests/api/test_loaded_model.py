"""A transformers model that the user has already loaded."""

import copy

import pytest
import torch
from helpers import adapter_weights, exact, moves_in
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

import cooptune
from cooptune import CooptuneError
from cooptune.models.local.preloaded import open_base

PLAY = {"games": "trust", "history": 2, "rounds": 2, "seeds": 1, "max_new_tokens": 4}


@pytest.fixture
def model(tiny):
    return AutoModelForCausalLM.from_pretrained(tiny, dtype=torch.float32).train()


def described(model):
    """All that a borrower might change."""
    layers = [(name, type(layer), layer.training) for name, layer in model.named_modules()]
    weights = [(each.requires_grad, each.grad, each.sum().item()) for each in model.parameters()]
    return layers, weights, model.config.to_dict(), model.config._attn_implementation


def test_it_trains_and_plays_as_its_folder_does_and_is_left_as_it_was(
    model, tiny, mined, adapter, tmp_path
):
    before = described(model)
    settings = {"max_steps": 3, "accumulation": 1, "learning_rate": 0.02, "warmup": 0}
    trained = cooptune.train(mined, tmp_path / "adapter", model=model, **settings)
    torch.testing.assert_close(adapter_weights(trained), adapter_weights(adapter))
    loaded = cooptune.evaluate(tmp_path / "loaded", model=model, adapter=adapter, **PLAY)
    named = cooptune.evaluate(tmp_path / "named", model=exact(tiny), adapter=adapter, **PLAY)
    assert moves_in(loaded / "traces.jsonl") == moves_in(named / "traces.jsonl")
    assert described(model) == before


def test_its_weights_are_shared_and_not_copied(model):
    borrowed = open_base(cooptune.ModelConfig(name=model)).load()
    places = [[each.data_ptr() for each in one.parameters()] for one in (model, borrowed)]
    assert places[0] == places[1]


def test_an_adapter_that_writes_to_the_base_does_not_reach_it(model, tmp_path):
    tuned = get_peft_model(copy.deepcopy(model), LoraConfig(target_modules=["q_proj"]))
    tuned.get_input_embeddings().weight.data += 1
    tuned.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    before = described(model)
    cooptune.evaluate(tmp_path / "eval", model=model, adapter=tmp_path / "adapter", **PLAY)
    assert described(model) == before


def test_changed_weights_are_another_experiment_and_another_seat(model, tmp_path):
    other = copy.deepcopy(model)
    other.lm_head.weight.data *= -1
    alone = cooptune.play(tmp_path / "alone", model=model, **PLAY)
    assert cooptune.play(tmp_path / "alone", model=copy.deepcopy(model), **PLAY) == alone
    with pytest.raises(CooptuneError, match="the model's revision was"):
        cooptune.play(tmp_path / "alone", model=other, **PLAY)
    mixed = cooptune.play(tmp_path / "mixed", model=model, seats={2: {"model": other}}, **PLAY)
    first = [
        each.traces.query("round == 1").set_index("seat")["response"] for each in (alone, mixed)
    ]
    assert list(first[0] == first[1]) == [True, False]


def test_a_model_from_nowhere_needs_its_tokenizer_and_runs_a_recipe(model, tokenizer, tmp_path):
    model.name_or_path = ""
    with pytest.raises(CooptuneError, match="Give `tokenizer`"):
        cooptune.play(tmp_path / "bare", model=model, **PLAY)
    brief = {"train": {"max_steps": 1, "max_rows": 2}, "mine": {"sample": 40}, "eval": PLAY}
    result = cooptune.run("quickstart", tmp_path, model=model, tokenizer=tokenizer, **brief)
    assert set(result.traces.query("answer != 'scripted'")["model"]) == {"MistralForCausalLM"}
    assert set(result.table["arm"]) == {"base", "adapter"}


def test_what_cannot_be_borrowed_is_named(model, tokenizer, tmp_path):
    tuned = get_peft_model(copy.deepcopy(model), LoraConfig(target_modules=["q_proj"]))
    cases = {
        "has an adapter attached": {"model": tuned},
        "does not continue text": {"model": model.model},
        "the loaded model's is float32": {"model": {"name": model, "dtype": "bfloat16"}},
        "drop base_url": {"model": {"name": model, "base_url": "http://localhost:1/v1"}},
        "give the tokenizer itself": {"model": model, "tokenizer": "some/name"},
        "is not a transformers model": {"model": (tokenizer, model)},
        "already loaded": {"model": "some/name", "tokenizer": tokenizer},
    }
    for message, settings in cases.items():
        with pytest.raises(CooptuneError, match=message):
            cooptune.play(tmp_path, **settings, **PLAY)


def test_it_is_not_taken_for_the_folder_that_it_was_loaded_from(model, tiny, tmp_path):
    model.lm_head.weight.data *= -1
    named = {"name": str(tiny)}
    alone = cooptune.play(tmp_path / "alone", model=named, **PLAY)
    mixed = cooptune.play(tmp_path / "mixed", model=named, seats={2: {"model": model}}, **PLAY)
    first = [
        each.traces.query("round == 1").set_index("seat")["response"] for each in (alone, mixed)
    ]
    assert list(first[0] == first[1]) == [True, False]
    with pytest.raises(CooptuneError, match="was passed as a loaded model"):
        cooptune.play(tmp_path / "again", config=mixed.config)
    assert cooptune.play(mixed.folder, config=mixed.config, seats={2: {"model": model}}) == mixed


def test_one_changed_weight_changes_its_revision(model):
    before = open_base(cooptune.ModelConfig(name=model)).revision
    model.lm_head.weight.data[777, 33] = 0
    assert open_base(cooptune.ModelConfig(name=model)).revision != before
