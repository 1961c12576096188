"""An agent's games on training deals, as chat examples for supervised fine-tuning."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spider_agents.evaluation.evaluate import evaluate
from spider_agents.evaluation.results import Evaluation
from spider_agents.offline.datasets import DEFAULT_EPISODES
from spider_agents.players.agent import Agent
from spider_gym import TRAINING_DEALS, Game, Rules, action_to_words
from spider_gym.kernels import Conversation
from spider_gym.support.checks import checked_seed, flag, whole_number
from spider_gym.support.files import PathLike, check_new_file, notify, write_output

FORMAT = 1


def make_chat_dataset(
    agent: Agent | PathLike,
    file: PathLike,
    env: str | Rules | None = None,
    *,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    legal_moves: bool = True,
    force: bool = False,
    **keywords: Any,
) -> Path:
    """Write `episodes` games of `agent` as JSON Lines, a line for each move played, and return the path.

    A line's `messages` are those that an agent of `from_chat` gets, and then the move. Other keywords are
    those of `evaluate`. If that is stopped, the finished games are written, though over no other file.
    """
    rng, episodes = np.random.default_rng(checked_seed(seed)), whole_number("episodes", episodes, 1, 10**6)
    deals = rng.integers(TRAINING_DEALS.start, TRAINING_DEALS.stop, episodes).tolist()
    lines = partial(_lines, flag("legal_moves", legal_moves))
    path = check_new_file(file, flag("force", force))
    try:
        games = evaluate(agent, env, deals=deals, seed=seed, **keywords)
    except BaseException as stop:
        if finished := getattr(stop, "finished", None):
            notify(f"the finished games are in {write_output(path, partial(lines, finished), force=False)}")
        raise
    return write_output(path, partial(lines, games), force)


def _lines(legal_moves: bool, games: Evaluation) -> Iterator[bytes]:
    for row, actions in zip(games.rows, games._actions, strict=True):  # noqa: SLF001
        game, conversation = Game(games.rules, row.deal), Conversation(legal_moves)
        for action in actions:
            view = game.view()
            if not game.step(action).illegal:
                reply = {"role": "assistant", "content": f"Move: {action_to_words(action)}"}
                messages = [*conversation.messages(view), reply]
                line = {"messages": messages, "deal": row.deal, "won": row.won, "format": FORMAT}
                yield f"{json.dumps(line)}\n".encode()
                conversation.note(view, action)
