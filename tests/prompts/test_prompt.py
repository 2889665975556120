import pytest

from cooptune import CooptuneError
from cooptune.games.labels import Labelling
from cooptune.games.loading import bundled_games, load_game
from cooptune.prompts.config import PromptConfig
from cooptune.prompts.recollection import Recollection
from cooptune.prompts.writing import render_prompt

HISTORY = [(0, 0, 0), (0, 1, 0), (1, 1, 1)]


def prompt(game="public-goods", scheme="standard", seat=0, length=2, history=HISTORY, **config):
    game = load_game(game)
    return render_prompt(
        PromptConfig(**config),
        game,
        Labelling(len(game.moves), scheme),
        seat=seat,
        round_number=len(history) + 1,
        history_length=length,
        recollection=Recollection(
            dict(list(enumerate(history, 1))[max(0, len(history) - length) :])
        ),
    )


def test_the_window_shows_the_latest_rounds_from_the_viewers_seat():
    text = prompt(seat=1)
    assert "\nR2: You=A1, P1=A0, P3=A0 → 2.0\nR3: You=A1, P1=A1, P3=A1 → 1.0\n" in text
    assert "R1:" not in text
    assert "You=" not in prompt(length=0)


def test_swapped_labels_change_rules_and_history_alike():
    text = prompt(scheme="swapped")
    assert text.index("- A0 (keep): 1 against A0 and A0") < text.index("- A1 (contribute): 0.5")
    assert "R2: You=A1, P2=A0, P3=A1 → 1.0" in text


def test_only_static_first_begins_with_text_that_never_changes():
    early, late = prompt(history=[], seat=2, length=80), prompt()
    static = early[: early.index("You can see")]
    assert late.startswith(static) and "[A0] or [A1]" in static
    assert prompt(order="paper").startswith("You are Player 1 (P1). This is round 4.")
    assert prompt(order="paper").endswith("[A0] or [A1].")


@pytest.mark.parametrize("order", ["paper", "static-first"])
def test_reasoning_can_be_left_out(order):
    assert "Reason briefly" in prompt(order=order)
    assert "Reason" not in prompt(order=order, reasoning=False)


@pytest.mark.parametrize("game", bundled_games())
def test_no_prompt_names_the_game_or_the_right_answer(game):
    text = prompt(game, history=[]).lower()
    assert not any(word in text for word in ("cooperat", "defect", "trust", "dilemma", "public"))


def test_each_role_sees_its_own_payoffs():
    assert "A0: 10 against A0 (P1 gets 10), 2 against A1 (P1 gets 6)" in prompt(
        "trust-roles", seat=1, history=[]
    )


def test_a_template_can_be_replaced(tmp_path):
    path = tmp_path / "mine.jinja"
    path.write_text("Round {{ round }}: {{ history | last }} {{ answer_format }}")
    assert prompt(template=str(path)) == "Round 4: R3: You=A1, P2=A1, P3=A1 → 1.0 [A0] or [A1]"


@pytest.mark.parametrize("template", ["{{ rond }}", "{{ round", "{{ game.__class__.__mro__ }}"])
def test_a_faulty_template_is_explained(template):
    with pytest.raises(CooptuneError, match=r"prompt\.template cannot be rendered"):
        prompt(template=template)
