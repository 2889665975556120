"""Revisions, licences and publishing again, through the real client and a stand-in Hub."""

import json
import re
import shutil

import pytest
import torch
import yaml
from helpers import exact, moves_in
from huggingface_hub import constants
from safetensors.torch import load, load_file, save
from scripted_server import serving
from stand_in_hub import StandInHub

import cooptune
from cooptune.experiments.studies import load_study, study_experiment

V1 = "1" * 40
ONE_MATCH = {"games": "trust", "history": 0, "rounds": 1, "seeds": 1, "max_new_tokens": 4}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = StandInHub()
    with serving(hub) as url:
        changes = {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_XET": True,
        }
        for name, value in changes.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        monkeypatch.setenv("HF_TOKEN", "stand-in-token")
        yield hub


def test_the_bases_revision_and_licence_follow_an_adapter(tmp_path, hub, tiny, mined):
    files = {path.name: path.read_bytes() for path in tiny.iterdir()}
    files["README.md"] = b"---\nlicense: other\nlicense_name: own\nlicense_link: LICENSE\n---\n"
    changed = {name: -weight for name, weight in load(files["model.safetensors"]).items()}
    hub.add("maker/tiny", files | {"model.safetensors": save(changed)})
    hub.revisions["maker/tiny", V1] = files
    model = exact("maker/tiny", revision=V1)
    adapter = cooptune.train(mined, tmp_path / "a", model=model, max_steps=1, max_rows=2)
    cooptune.publish(adapter, "me/tuned")

    card = hub.files["me/tuned"]["README.md"].decode()
    assert f'from_pretrained(base, revision="{V1}", device_map' in card
    metadata = yaml.safe_load(card.split("---")[1])
    assert (metadata["license"], metadata["license_name"]) == ("other", "own")
    assert metadata["license_link"].endswith(f"/maker/tiny/blob/{V1}/LICENSE")

    arms = {"own": {"adapter": "me/tuned"}, "base": {}}
    played = cooptune.play(tmp_path / "run", model=exact("maker/tiny"), arms=arms, **ONE_MATCH)
    assert json.loads((tmp_path / "run/manifest.json").read_text())["model_revision"] == V1
    true_base = cooptune.play(tmp_path / "base", model=exact(tiny), **ONE_MATCH)
    assert moves_in(true_base).items() < moves_in(played).items()

    seats = {2: {"model": exact("maker/tiny"), "adapter": "me/tuned"}}
    seated = cooptune.play(tmp_path / "seat", model=exact(tiny), seats=seats, **ONE_MATCH)
    assert V1 in seated.with_name("manifest.json").read_text()

    merged = load_file(cooptune.export("me/tuned", tmp_path / "merged") / "model.safetensors")
    assert torch.equal(merged["lm_head.weight"], -changed["lm_head.weight"])


def test_controls_train_at_the_adapters_revision_and_those_of_version_1_resume(
    tmp_path, hub, tiny, mined
):
    hub.add("maker/tiny", {path.name: path.read_bytes() for path in tiny.iterdir()})
    adapter = cooptune.train(
        mined, tmp_path / "a", model=exact("maker/tiny"), max_steps=1, max_rows=2
    )
    study = tmp_path / "study.yaml"
    study.write_text(
        json.dumps(ONE_MATCH | {"trained": {"random": {"mine": {"control": "random"}}}})
    )
    settings = {"model": exact("maker/tiny"), "adapter": str(adapter)}
    path = cooptune.study(study, tmp_path / "out", **settings) / "arms/random/seed0/manifest.json"
    manifest = json.loads(path.read_text())
    assert manifest["config"]["model"]["revision"] == manifest["model_revision"]
    manifest["config"]["model"]["revision"] = None
    path.write_text(json.dumps(manifest))
    assert cooptune.study(study, tmp_path / "out", **settings)

    elsewhere = load_study(study, settings | {"model": exact(tiny)})
    (training,) = study_experiment(elsewhere, tmp_path).plans["random"].trainings.values()
    assert training.model.revision is None


def test_publishing_again_removes_our_stale_files_and_keeps_the_users(tmp_path, hub, adapter):
    own = shutil.copytree(adapter, tmp_path / "own")
    (own / "chat_template.jinja").write_text("{{ messages }}")
    cooptune.publish(own, "me/tuned")
    hub.may_create = False  # As for a token that is scoped to this one repository.
    files = hub.files["me/tuned"]
    files["vocab.json"] = b"{}"
    files["README.md"] += b"My own words.\n"
    for source in (own, adapter):
        cooptune.publish(source, "me/tuned")
        assert ("chat_template.jinja" in files) == (source == own) and "vocab.json" in files
        assert files["README.md"].endswith(b" -->\nMy own words.\n")
    with pytest.raises(cooptune.CooptuneError, match="HTTP 403"):
        cooptune.publish(adapter, "me/new")


@pytest.mark.parametrize("name", ["README.md", "adapter_config.json"])
def test_an_edit_is_never_replaced_on_the_hub_or_in_a_preview(tmp_path, hub, adapter, name):
    cooptune.publish(adapter, "me/tuned")
    cooptune.publish(adapter, "me/tuned", preview=tmp_path / "out")
    files = hub.files["me/tuned"]
    files[name] = edited = files[name].replace(b"\n", b"\n \n", 1)
    (tmp_path / "out" / name).write_bytes(edited)
    for preview in (None, tmp_path / "out"):
        with pytest.raises(cooptune.CooptuneError, match="nothing was replaced"):
            cooptune.publish(adapter, "me/tuned", preview=preview)
    assert files[name] == (tmp_path / "out" / name).read_bytes() == edited
    if name == "README.md":  # As the message advises.
        files[name] = edited[edited.index(b"<!-- cooptune wrote") :] + b"Mine."
        cooptune.publish(adapter, "me/tuned")
        assert files[name].startswith(b"---") and files[name].endswith(b"Mine.")


def test_a_card_that_the_hub_rejects_leaves_no_repository(hub, adapter):
    hub.rejects_cards = True
    with pytest.raises(cooptune.CooptuneError, match="not a licence"):
        cooptune.publish(adapter, "me/tuned", license="made-up")
    assert not hub.files


def test_the_card_says_that_a_base_came_quantised(tmp_path, tiny, mined):
    from cooptune.models.config import ModelConfig
    from cooptune.models.local.loading import BaseCheckpoint

    base = shutil.copytree(tiny, tmp_path / "base")
    BaseCheckpoint(ModelConfig(**exact(tiny, load_in_4bit=True))).load().save_pretrained(base)
    adapter = cooptune.train(mined, tmp_path / "a", model=exact(base), max_steps=1, max_rows=2)
    cooptune.publish(adapter, "me/tuned", preview=tmp_path / "out")
    assert "| Base | quantised by its publisher" in (tmp_path / "out/README.md").read_text("utf-8")


def test_a_file_that_format_version_2_published_is_judged_by_its_last_commit(hub, adapter):
    cooptune.publish(adapter, "me/tuned")
    files = hub.files["me/tuned"]
    files["README.md"] = re.sub(rb"(\.json|\.safetensors)@\w+", rb"\1", files["README.md"])
    files["adapter_config.json"] = b"{}"
    hub.edited = {"adapter_config.json"}
    with pytest.raises(cooptune.CooptuneError, match="was changed"):
        cooptune.publish(adapter, "me/tuned")
    hub.edited = set()
    cooptune.publish(adapter, "me/tuned")
    assert files["adapter_config.json"] != b"{}"
