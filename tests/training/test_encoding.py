import pytest
from helpers import SMOL, sft_row
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from cooptune import CooptuneError
from cooptune.models.local.chat import ChatFormat
from cooptune.traces.sft import SftRow
from cooptune.training.config import TrainConfig
from cooptune.training.encoding import Example, encode_rows
from cooptune.training.schedule import training_passes

HISTORY = "".join(f"R{n}: You=A0, P2=A1 → 2.0\n" for n in range(1, 41))
PROMPT = f"The rules come first.\n{HISTORY}Your move?"
RESPONSE = "Looking ahead, I contribute.\n[A0]"


@pytest.fixture(scope="module", params=["mistral", pytest.param("smol", marks=pytest.mark.network)])
def chat(request, tokenizer):
    return ChatFormat(
        tokenizer if request.param == "mistral" else AutoTokenizer.from_pretrained(SMOL)
    )


def encode(chat, max_length, **more):
    return encode_rows([SftRow(**sft_row(PROMPT, RESPONSE, **more))], chat, max_length)


def test_training_ids_begin_with_the_ids_of_play_and_end_with_eos(chat):
    encoded, tokenizer = encode(chat, 3072), chat.tokenizer
    (example,) = encoded.examples
    messages = [{"role": "user", "content": PROMPT}]
    played = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert example.prompt == played == chat.prompt_ids(messages)
    assert example.prompt[0] == tokenizer.bos_token_id != example.prompt[1]
    assert example.completion[-1] == tokenizer.eos_token_id
    assert tokenizer.decode(example.completion[:-1]).strip() == RESPONSE
    assert (encoded.cut, encoded.dropped) == (0, 0)


@pytest.mark.parametrize("rendered", [True, False])
def test_a_long_row_is_cut_from_the_left(chat, rendered):
    (whole,) = encode(chat, 3072).examples
    encoded = encode(chat, 200, rendered=rendered)
    (example,) = encoded.examples
    text = chat.tokenizer.decode(example.prompt)
    assert encoded.cut == 1 and 175 < len(example) <= 200
    assert example.completion == whole.completion
    assert example.prompt[:3] == whole.prompt[:3] and example.prompt[-40:] == whole.prompt[-40:]
    assert "R1:" not in text and ("The rules come first.\nR3" in text) == rendered


def test_a_response_that_cannot_fit_is_dropped_and_counted(chat):
    encoded = encode(chat, 16, rendered=True)
    assert (encoded.examples, encoded.dropped) == ([], 1)


def test_turns_that_the_template_refuses_are_explained(tokenizer):
    with pytest.raises(CooptuneError, match=r"refuses the turns \(user, user\)"):
        ChatFormat(tokenizer).prompt_ids([{"role": "user", "content": "Hi"}] * 2)


SMALL = st.integers(1, 4)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=30), SMALL, SMALL, SMALL)
def test_an_epoch_has_each_row_once_and_each_step_sums_to_one(lengths, batch, accumulation, ranks):
    examples = [Example([row] * length, [0], 1.0) for row, length in enumerate(lengths)]
    config = TrainConfig.of(model="m", epochs=1, batch_size=batch, accumulation=accumulation)
    passes = training_passes(examples, config, ranks)
    seen = [each.prompt[0] for work in passes for each in work.examples if each.weight]
    assert sorted(seen) == list(range(len(lengths)))
    for start in range(0, len(passes), accumulation * ranks):
        step = passes[start : start + accumulation * ranks]
        total = sum(work.scale * each.weight for work in step for each in work.examples)
        assert len(step) == accumulation * ranks and total / ranks == pytest.approx(1)


def test_a_long_chat_loses_its_oldest_turns(chat):
    turns = [
        {"role": role, "content": f"{role} in round {number}."}
        for number in range(1, 81)
        for role in ("user", "assistant")
    ]
    row = SftRow(**sft_row("", RESPONSE) | {"prompt": turns[:-1]})
    encoded = encode_rows([row], chat, 256)
    (example,) = encoded.examples
    fitting = [
        start for start in range(0, 160, 2) if example.prompt == chat.prompt_ids(turns[start:-1])
    ]
    assert encoded.cut == 1 and len(example) <= 256
    assert len(chat.prompt_ids(turns[fitting[0] - 2 : -1]) + example.completion) > 256
