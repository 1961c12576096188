"""`replay`: checking a record's file, and writing it as a page or a GIF."""

import json
import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from spider_agents import make, replay
from spider_gym import Record

SAMPLE = Path(__file__).parents[1] / "samples" / "records" / "format-1-position.txt"
RECORD = Record.from_text(SAMPLE.read_bytes())


def steps(page):
    return json.loads(re.search('id="data">(.*?)</script>', page)[1])["steps"]


def test_the_command_checks_a_record(cli):
    assert "resigned after 6 moves (1 marked illegal), score 1,190" in cli("replay", SAMPLE)
    assert json.loads(cli("replay --json", SAMPLE))["illegal_actions"] == 1
    Path("bad.txt").write_bytes(SAMPLE.read_bytes().replace(b" (illegal)", b""))
    assert "bad.txt: line 28: move 3" in cli("replay bad.txt --out game.html", code=2)
    assert not Path("game.html").exists()


def test_a_page_replaces_a_file_only_if_forced(cli):
    Path("game.html").write_text("mine")
    assert "--force" in cli("replay --out game.html", SAMPLE, code=2)
    assert Path("game.html").read_text() == "mine"
    cli("replay --out game.html --force", SAMPLE)
    assert Path("game.html").read_text() == RECORD.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out game.mp4", ".html or .gif"),
        ("--agent pretrained", "add --out"),
        ("--agent pretrained --out game.gif", "write an .html page"),
        ("--agent greedy --out new/game.html", "greedy rates no moves"),
        ("--agent pretraned --out game.html", "did you mean 'pretrained'"),
    ],
)
def test_bad_options_write_nothing(cli, tmp_path, options, message):
    assert message in cli(f"replay {options}", SAMPLE, code=2)
    assert not list(tmp_path.iterdir())


def test_only_a_gif_needs_an_extra(cli, monkeypatch):
    monkeypatch.setattr("spider_gym.support.extras.find_spec", lambda module: None)
    assert "pip install '.[render]'" in cli("replay --out game.gif", SAMPLE, code=2)
    assert "Wrote game.html" in cli("replay --out game.html", SAMPLE)


@pytest.mark.slow
def test_a_gif_shows_each_step(tmp_path):
    from PIL import Image, ImageSequence

    from spider_gym.render.picture import draw

    replay(RECORD, tmp_path / "game.gif")
    with Image.open(tmp_path / "game.gif") as gif:
        frames = [np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]
    pictures = [draw(game.view()) for game in RECORD.games()]
    nearest = [np.argmin([np.abs(frame - picture)[::2].sum() for picture in pictures]) for frame in frames]
    assert nearest == list(range(7))


def rater(are_logits, value=1.5):
    def appraise(view):
        actions = view.legal_actions()[::-1]
        scores = [-math.log(2) * rank for rank in range(len(actions))]
        return SimpleNamespace(actions=actions, scores=scores, value=value, are_logits=are_logits)

    return SimpleNamespace(appraise=appraise)


def test_logits_become_chances_and_the_move_played_is_always_listed():
    first = steps(replay(RECORD, agent=rater(True)).to_html())[0]
    assert [chance for _, chance, _ in first["chances"][:3]] == pytest.approx([0.5, 0.25, 0.125], abs=0.002)
    assert first["chances"][3] == ["7 6 from pile 0 to pile 9", 0, 1]
    assert first["value"] == 1.5


def test_q_values_stay_as_they_are():
    assert [row[1] for row in steps(replay(RECORD, agent=rater(False)).to_html())[0]["worths"][:2]] == [
        0,
        -0.693,
    ]


def test_a_diverged_policy_is_named():
    with pytest.raises(ValueError, match="not finite"):
        replay(RECORD, agent=rater(True, math.nan)).to_html()


@pytest.mark.slow
def test_the_pretrained_policy_rates_every_step():
    page = replay(SAMPLE, agent="pretrained").to_html()
    assert "pretrained (trained on SpiderLight-v0" in page
    for game, step in zip(RECORD.games(), steps(page), strict=True):
        appraisal = make("pretrained").appraise(game.view())
        assert step["value"] == pytest.approx(appraisal.value, abs=0.001)
        assert step["chances"][0][0].endswith(game.describe(appraisal.actions[0])[-12:])
