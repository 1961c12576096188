"""A record, checked and made into a page or a GIF."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spider_agents.players.agent import Agent
from spider_agents.registry import Recipe, as_agent
from spider_agents.support.own_code import importing_from_here
from spider_agents.variants import name_of
from spider_gym import Record, View
from spider_gym.kernels import MAX_RECORD_SIZE
from spider_gym.render.page import Critic, Opinion, framed, replay_page
from spider_gym.support.checks import flag
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, check_new_file, opened, write_output

FORMAT = 1


@dataclass(frozen=True, repr=False)
class Replay:
    """A checked record. A notebook shows its page."""

    record: Record
    _critic: Critic | None

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the critic's agent in place of the critic, whose class is private."""
        critic: Any = self._critic
        return {"record": self.record, "_critic": critic and (critic.name, *critic.appraise.args)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if type(state["_critic"]) is tuple:
            vars(self)["_critic"] = _critic_of(*state["_critic"])

    def to_html(self) -> str:
        return replay_page(self.record, self._critic)

    def summary(self) -> dict[str, Any]:
        """Return what `spider-gym replay --json` prints."""
        record = self.record
        return {
            "format": FORMAT,
            "env": name_of(record.rules),
            "deal": -1 if isinstance(record.start, str) else record.start,
            "player": record.player,
            "ending": record.ending,
            "score": record.score,
            "moves": len(record.actions),
            "illegal_actions": len(record.illegal),
        }

    def _repr_html_(self) -> str:
        return framed(self.to_html(), repr(self))

    def __repr__(self) -> str:
        return repr(self.record).replace("Record", "Replay", 1)


@importing_from_here()
def replay(
    record: Record | PathLike,
    out: PathLike | None = None,
    *,
    agent: Agent | PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    force: bool = False,
) -> Replay:
    """Check a record or its file, and write it to `out`: an `.html` page or a `.gif`.

    With `agent`, or its name, the page also shows its top choices at each step, and a model's value. It must
    score actions, as `search`, `from_scores` and a model do, be it ours or one of Stable-Baselines3. A name
    gets `options` and `trust_code`.
    """
    kind = None if out is None else Path(out).suffix.lower()
    if kind not in (None, ".html", ".htm", ".gif"):
        raise ValueError(f"a replay is written as .html or .gif, and {out} is neither")
    if kind == ".gif":
        if agent is not None:
            raise ValueError("a GIF has no room for an agent's choices: write an .html page")
        require("render", "A GIF")
    checked = _checked(record)
    shown = Replay(checked, None if agent is None else _critic(agent, options, trust_code, checked))
    if out is not None:
        file = check_new_file(out, force)
        written = write_output(file, _gif(checked) if kind == ".gif" else shown.to_html(), force)
        if written != file:
            raise ValueError(f"{file} appeared meanwhile, so this replay is {written}")
    return shown


def _checked(record: Record | PathLike) -> Record:
    if isinstance(record, Record):
        return record
    if not isinstance(record, str | os.PathLike) or "\n" in str(record):
        raise ValueError("replay takes a Record or a file's path; Record.from_text reads a record's text")
    with opened(record, MAX_RECORD_SIZE) as text:
        return Record.from_text(text)


def _critic(agent: Any, options: Mapping[str, Any] | None, trust_code: bool, record: Record) -> Critic:
    name, policy = type(agent).__name__, as_agent(agent)  # to rate moves, it need not play any
    if options or isinstance(agent, str | os.PathLike):
        recipe = Recipe.of(agent, options, flag("trust_code", trust_code))
        name, policy = recipe.name, recipe.make(0)
    if not hasattr(policy, "appraise"):
        raise ValueError(
            f"{name} rates no moves: take 'search', 'pretrained', a trained policy, or one of from_scores"
        )
    if Path(name).is_absolute():  # a page gets passed on, and should not say where its maker keeps things
        name = Path(*Path(name).parts[-2:]).as_posix()
    learned = policy.trained_on(record.rules) if hasattr(policy, "trained_on") else record.rules
    name += f" (trained on {name_of(learned)})" * (learned != record.rules)
    return _critic_of(name, policy)


def _critic_of(name: str, policy: Any) -> Critic:
    return Critic(name, partial(_opinion, policy), getattr(policy, "reset", None))


def _opinion(policy: Any, view: View) -> Opinion:
    appraisal = policy.appraise(view)
    ratings = np.array(appraisal.scores, np.float64)
    if not np.isfinite([*ratings, appraisal.value or 0]).all():
        raise ValueError(
            f"the agent's ratings are not finite at second {view.time}: did its training diverge?"
        )
    if appraisal.are_logits:
        ratings = np.exp(ratings - np.logaddexp.reduce(ratings))
    by_action = dict(zip(appraisal.actions, ratings.tolist(), strict=True))
    return Opinion(
        by_action, appraisal.are_logits, None if appraisal.value is None else float(appraisal.value)
    )


def _gif(record: Record) -> bytes:
    from spider_gym.render.animation import gif
    from spider_gym.render.picture import draw

    return gif(draw(game.view()) for game in record.games())
