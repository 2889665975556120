"""A key goes only to the host that it is for."""

import pytest
from helpers import write_jsonl
from scripted_server import ChatServer

import cooptune
from cooptune._core.upgrades.manifests import upgraded
from cooptune.models.config import ModelConfig
from cooptune.models.served.keys import headers_for

ONE_ROUND = {"games": "trust", "history": 1, "rounds": 1, "seeds": 1}
NONE, MINE = {"Bearer none"}, {"Bearer mine"}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "MISTRAL_API_KEY"):
        monkeypatch.setenv(name, name.lower())
    monkeypatch.setenv("MY_KEY", "mine")


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://api.openai.com/v1", ["openai_org_id", "Bearer openai_api_key"]),
        ("https://api.mistral.ai/v1", ["Bearer mistral_api_key"]),
        ("http://api.openai.com/v1", ["Bearer none"]),
        ("https://api.openai.com.example.org/api.openai.com/v1", ["Bearer none"]),
    ],
)
def test_a_known_host_has_its_own_variable(url, sent):
    assert list(headers_for(ModelConfig(name="m"), url).values()) == sent


@pytest.fixture
def servers():
    with ChatServer(lambda body: "[A0]") as first, ChatServer(lambda body: "[A0]") as second:
        yield first, second


def test_a_seat_or_arm_on_another_server_does_not_inherit_the_key(tmp_path, servers):
    first, second = servers
    cooptune.play(tmp_path / "a", model=second.model(), **ONE_ROUND)
    others = {"seats": {2: {"model": second.model()}}, "arms": {"b": {"model": second.model()}}}
    config = cooptune.PlayConfig.of(model=first.model(api_key_env="MY_KEY"), **others, **ONE_ROUND)
    cooptune.play(tmp_path / "b", config=config)
    assert (first.keys, second.keys) == (MINE, NONE)

    seats = {2: {"model": second.model(api_key_env="MY_KEY")}}
    config = cooptune.PlayConfig.of(model=config.model, seats=seats, **ONE_ROUND)
    cooptune.play(tmp_path / "c", config=config)
    assert second.keys == NONE | MINE


def test_a_file_chooses_a_key_only_with_consent_and_only_for_its_server(tmp_path, command, servers):
    first, second = servers
    study = write_jsonl(
        tmp_path / "s.yaml", [ONE_ROUND | {"model": first.model(api_key_env="MY_KEY")}]
    )
    words = ["study", study, "-o", tmp_path / "out"]
    assert "would send the key in MY_KEY" in command(*words).err and not first.bodies
    for variable in ("MY_KEY", "!!binary TVlfS0VZ"):
        theirs = f"{{name: m, base_url: '{second.url}', api_key_env: {variable}}}"
        (other := tmp_path / "other.yaml").write_text(f"arms: {{x: {{model: {theirs}}}}}")
        own = ["--model", "m", "--base-url", first.url, "--set", "model.api_key_env=MY_KEY"]
        assert "--trust" in command("study", other, *own, "-o", tmp_path / "other").err
    assert command(*words, "--trust").status == 0
    assert command(*words, "--base-url", second.url, "--seeds", 2).status == 0
    assert (first.keys, second.keys) == (MINE, NONE)


def test_an_earlier_manifest_did_not_choose_openais_key():
    model = {"name": "m", "api_key_env": "OPENAI_API_KEY"}
    stored = {"stage": "play", "config": {"model": model, "seats": {"2": {"model": model}}}}
    assert "OPENAI_API_KEY" not in str(upgraded(stored, 2))
