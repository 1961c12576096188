"""Without an env, a model is played and trained by the rules that it learned under."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import spider_agents
from spider_agents.players.search.weights_file import SHIPPED
from spider_gym import RULES

LIGHT, TWO_SUITS = RULES["SpiderLight-v0"], RULES["SpiderTwoSuit-v0"]
OWN = replace(TWO_SUITS, time_limit=9)


@pytest.fixture(autouse=True)
def models(toys):
    for name, rules in {"two": OWN, "one": replace(LIGHT, time_limit=9)}.items():
        spider_agents.save_model(spider_agents.load_model("pretrained", rules), name, env=rules)


def test_evaluate():
    def rules(agent, *env, **changes):
        return spider_agents.evaluate(agent, *env, games=1, **changes).rules

    assert (
        rules("two")
        == rules(spider_agents.make("two"))
        == rules(spider_agents.load_model("two").agent())
        == OWN
    )
    assert rules("two", jokers=0) == replace(OWN, jokers=0)
    assert rules("two", "SpiderLight-v0") == rules("pretrained") == LIGHT
    assert rules("search", options={"weights": SHIPPED / "two-suit.npz", "nodes": 9}, time_limit=9) == OWN


def test_other_agents_play_the_models_rules_and_models_must_agree(cli):
    def played(line):
        return [each["rules"] for each in json.loads(cli(f"eval {line} --games 1 --json"))["agents"]]

    assert played("greedy two pretrained") == [asdict(OWN)] * 3
    assert played("one two --suits 2") == [asdict(OWN)] * 2
    assert "one: SpiderLight-v0 with time_limit=9; two: SpiderTwo" in cli("eval one two", code=2)
    assert played("one two --env SpiderTwoSuit-v0") == [asdict(TWO_SUITS)] * 2


@pytest.mark.parametrize(
    ("given", "rules"),
    [({}, OWN), ({"jokers": 0}, replace(OWN, jokers=0)), ({"env": "SpiderLight-v0"}, LIGHT)],
)
def test_train(given, rules):
    for steps in (1, 300):
        spider_agents.train(
            "run", init="two", resume=True, steps=steps, num_envs=8, batch_size=64, eval_games=0, **given
        )
        assert spider_agents.load_model("run").rules == rules


def test_dataset(cli):
    folder = Path(json.loads(cli("dataset two --episodes 1 --root . --json"))["folder"])
    assert folder == Path("spider/two-suit/two-v0")
    spec = json.loads(json.loads((folder / "data/metadata.json").read_text())["env_spec"])
    assert asdict(OWN).items() <= spec["kwargs"].items()


def test_play(cli, monkeypatch):
    def session(rules, *rest):
        raise ValueError(f"{rules}")

    monkeypatch.setattr("spider_gym.render.window.has_screen", lambda: True)
    monkeypatch.setattr("spider_agents.interactive.window.Session", session)
    assert str(OWN) in cli("play --agent two", code=2)
    with pytest.raises(ValueError, match=r"suits=2.*time_limit=9"):
        spider_agents.play(agent="two")


@pytest.mark.slow
def test_fit_search():
    record = spider_agents.fit_search("w", init=SHIPPED / "two-suit.npz", games=1, nodes=9, time_limit=9)
    assert record["rules"] == asdict(OWN)
