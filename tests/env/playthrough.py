"""Records of play that pin an id. `python tests/env/playthrough.py ID` writes one for a new id."""

import hashlib
import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
from driver import script
from tables import small_game

from spider_gym import RULES, Game, action_to_words, words_to_action

FOLDER = Path(__file__).parents[1] / "playthroughs"
SETTINGS = {
    "shaped": {},
    "score": {"observation": "cards"},
    "win": {"prune": True},
}


def _digest(array):
    return hashlib.sha256(array.astype(array.dtype.newbyteorder("<")).tobytes()).hexdigest()[:10]


def replay(name, calls):
    """Yield the env's results for each call, `{"reset": options}` or `{"step": words}`."""
    envs = [gymnasium.make(name, reward=reward, **keywords) for reward, keywords in SETTINGS.items()]
    for call in calls:
        if "reset" in call:
            results = [env.reset(options=call["reset"]) for env in envs]
            line = {"reset": call["reset"], "table": envs[0].unwrapped.game.to_text()}
        else:
            results = [env.step(words_to_action(call["step"])) for env in envs]
            line = {"step": call["step"], "rewards": [round(result[1], 6) for result in results]}
        (features, *_, info), (cards, *_), (*_, pruned) = results
        yield line | {
            "score": info["score"],
            "outcome": info["outcome"],
            "features": _digest(features),
            "cards": _digest(cards),
            "mask": _digest(info["action_mask"]),
            "pruned": _digest(pruned["action_mask"]),
        }


def _calls(rules):
    """Yield the calls that play deal 0 for a while, and then a small position to its end."""
    small = small_game(rules, np.random.default_rng(0))
    for options, game in (({"deal": 0}, Game(rules, 0)), ({"position": small.to_text()}, small)):
        yield {"reset": options}
        yield from ({"step": action_to_words(action)} for action in script(game, 0, 120))


if __name__ == "__main__":
    (name,) = sys.argv[1:]
    lines = [json.dumps(line) + "\n" for line in replay(name, _calls(RULES[name]))]
    with (FOLDER / f"{name}.jsonl").open("x", encoding="utf-8") as file:  # never over an existing record
        file.writelines(lines)
