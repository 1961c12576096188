"""The players without torch are pinned move by move and node by node, so that a refactoring changes nothing.

After changing a player on purpose, run: python tests/agents/test_signatures.py
"""

import json
from pathlib import Path

import pytest

import spider_agents
from spider_gym import RULES, VALIDATION_DEALS, Game

SIGNATURES = Path(__file__).parents[1] / "samples/signatures.json"
DEALS = VALIDATION_DEALS[:3]


def hex_of(actions):
    return bytes(actions).hex()


def played(name, rules, deal, **options):
    agent, game, actions, nodes = spider_agents.make(name, **options), Game(rules, deal), [], 0
    while not game.outcome:
        searches = name == "search" and not agent._plan
        action = agent.act(game.view())
        nodes += int(agent._memory[rules][0].tree.stats["nodes"][0]) if searches else 0
        if action is None:
            break
        actions.append(action)
        game.step(action)
    return {"nodes": nodes, "score": game.score, "actions": hex_of(actions)}


def solved(rules, deal, **options):
    solution = spider_agents.solve(Game(rules, deal), **options)
    return solution._asdict() | {"actions": hex_of(solution.actions)}


PLAYERS = {
    "greedy": lambda rules: [played("greedy", rules, deal) for deal in DEALS],
    "search": lambda rules: [played("search", rules, deal) for deal in DEALS],
    "hasty search": lambda rules: [played("search", rules, deal, nodes=100) for deal in DEALS],
    "solver": lambda rules: [solved(rules, deal, nodes=200_000) for deal in DEALS],
    "best solver": lambda rules: [solved(rules, DEALS[0], nodes=50_000, best=True)],
}
QUICK = ("greedy", "hasty search")


@pytest.mark.parametrize("env", RULES)
@pytest.mark.parametrize(
    "player", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in PLAYERS]
)
def test_a_player_keeps_its_signature(player, env):
    assert PLAYERS[player](RULES[env]) == json.loads(SIGNATURES.read_text())[player][env]


if __name__ == "__main__":
    signatures = {name: {env: play(rules) for env, rules in RULES.items()} for name, play in PLAYERS.items()}
    SIGNATURES.write_text(json.dumps(signatures, indent=1) + "\n")
