"""What release 2 stored keeps the settings that made it, whatever the defaults are now."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import by_id
from planted import planted_server
from released.v2.store import JOBS, SMALL

import cooptune

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("v2") / "stored.tar.gz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    with planted_server() as server:
        yield server


@pytest.mark.parametrize("job", JOBS)
def test_the_same_call_finds_its_work_done_each_time(server, job):
    def work():
        logs = (path for path in Path(job).glob("*.jsonl") if path.name != "spent.jsonl")
        return {path: path.read_bytes() for path in logs}

    before = work()
    for _ in range(2):
        JOBS[job](server.model("coin"))
        assert before and work() == before and not server.bodies


def test_a_run_grows_as_it_began(server):
    before = by_id("eval/traces.jsonl")
    cooptune.evaluate("eval", model=server.model("coin"), adapter="cooperator", seeds=6, **SMALL)
    after = by_id("eval/traces.jsonl")
    assert len(after) == len(before) * 6 // 5 and {key: after[key] for key in before} == before
    assert {trace["round"] for trace in after.values()} == {1, 2}


def test_a_report_still_knows_where_yielding_is_best(server):
    findings = cooptune.report("opened", export=False).findings
    assert {f.game for f in findings if (f.kind, f.arm) == ("exploitable", "adapter")} == {"trust"}


def test_an_earlier_teachers_traces_are_mined_but_not_mixed_with_todays(server):
    assert len(cooptune.mine("generated", "mined", validation_share=0).table) == 5
    with pytest.raises(cooptune.CooptuneError, match="earlier release's teacher"):
        cooptune.generate("generated", count=6)


def test_a_set_that_was_mined_with_a_retired_setting_opens_and_says_so_on_its_card(server):
    manifest = Path("data/manifest.json")
    content = json.loads(manifest.read_text())
    content["config"]["vary_wording"] = True
    manifest.write_text(json.dumps(content))
    assert cooptune.load("data").config.in_file_order and len(cooptune.load("data").table)
    cooptune.publish("data", "me/rows", preview="card", license="mit")
    assert "The wording of the rules was varied." in Path("card/README.md").read_text()


def test_a_stored_config_loads_unless_it_asks_for_what_is_gone():
    stored = {"generate": {"family": "public-goods"}, "train": {"share_prefix": False}}
    stored |= {"mine": {"vary_wording": False}, "eval": {"verdicts": {"forced_gap": 0.25}}}
    assert cooptune.load_recipe("quickstart", **stored) == cooptune.load_recipe("quickstart")
    with pytest.raises(cooptune.CooptuneError, match="vary_wording is no longer a setting"):
        cooptune.load_recipe("quickstart", mine={"vary_wording": True})


def test_a_method_that_was_a_policy_stays_with_its_own_arm_when_the_config_is_used_again():
    arms = {"plain": {"memory": "summary"}, "short": {"memory": {"length": 1}}}
    first = cooptune.PlayConfig.of(model="m", memory="anti-sycophancy", arms=arms)
    for config in (first, cooptune.PlayConfig.of(**first._as_given())):
        memories = [config.memory, *(arm.memory for arm in config.arms.values())]
        assert [(each.policy, each.calibration) for each in memories] == [
            ("blocks", "anti-sycophancy"),
            ("summary", "none"),
            ("blocks", "anti-sycophancy"),
        ]
