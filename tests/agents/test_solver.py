import itertools
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from tables import CLASSIC, LIGHT, dead_end, endgame, run

from spider_agents import solve, solve_deals
from spider_gym import VALIDATION_DEALS, Game, Outcome, Rules

RANKS = run(13, 1).split()


def can_be_won(game):
    """Return whether any line of play wins, undos included, by brute force on copies."""
    layer, seen = [game], set()
    while layer:
        children = []
        for parent in layer:
            for action in parent.legal_actions():
                child = parent.copy()
                if child.step(action).outcome == Outcome.WON:
                    return True
                if (key := (child.key(), child.time)) not in seen:
                    seen.add(key)
                    children.append(child)
        layer = children
    return False


def short_endgame(rng):
    """Return an endgame with one run in a few pieces, and a short clock."""
    cuts = [0, *sorted(rng.choice(range(1, 13), 3, replace=False)), 13]
    pieces = [" ".join(RANKS[a:b]) for a, b in itertools.pairwise(cuts)]
    piles = [""] * 2
    for piece in rng.permutation(pieces):
        piles[rng.integers(2)] += f" {piece}"
    return endgame(*piles, rules=Rules(jokers=int(rng.integers(2)), time_limit=3))


def blocked_endgame(rng, packets):
    """Return an endgame of four runs in ten piles and `packets` packets, with one move between piles."""
    while True:
        deck = rng.permutation([rank + suit for suit in "SHDC" for rank in RANKS]).tolist()
        # The packets hold every other rank, so that the game is still blocked after a deal.
        dealt = [card for card in deck if card[:-1] in RANKS[::2]][: 10 * packets]
        deck = [card for card in deck if card not in dealt]
        stock = {k: " ".join(f"[{dealt.pop()}]" for _ in range(10)) for k in range(packets)}
        piles = [" ".join([*(f"[{card}]" for card in deck[p + 10 :: 10]), deck[p]]) for p in range(10)]
        game = endgame(*piles, packets=stock, rules=CLASSIC)
        if len(game.legal_actions()) == 1 + packets:
            return game


def win_is_reachable(game, limit):
    """Return whether a win can be reached, or None beyond `limit` states. It ignores undos and the clock."""
    todo, seen = [game], {game.key()}
    for parent in todo:
        for action in parent.legal_actions():
            child = parent.copy()
            if child.step(action).outcome == Outcome.WON:
                return True
            if child.key() not in seen:
                seen.add(child.key())
                todo.append(child)
        if len(seen) > limit:
            return None
    return False


@pytest.mark.slow
def test_verdicts_agree_with_brute_force_against_the_clock():
    rng, verdicts = np.random.default_rng(0), Counter()
    for _ in range(14):
        game = short_endgame(rng)
        verdict = solve(game).verdict
        assert verdict == ("won" if can_be_won(game) else "lost"), game.to_text()
        verdicts[verdict] += 1
    assert min(verdicts["won"], verdicts["lost"]) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("packets", [0, 1])
def test_verdicts_agree_with_brute_force_in_blocked_positions(packets):
    rng, compared = np.random.default_rng(0), 0
    for _ in range(25):
        game = blocked_endgame(rng, packets)
        if win_is_reachable(game, 400) is False:
            assert solve(game).verdict == "lost", game.to_text()
            compared += 1
    assert compared >= 3


def test_a_win_replays_to_its_score_and_leaves_the_game_alone():
    game = Game(LIGHT, VALIDATION_DEALS[0])
    solution = solve(game)
    assert game.time == 0
    assert not any(game.step(action).illegal for action in solution.actions)
    assert (solution.verdict, game.outcome, game.score) == ("won", Outcome.WON, solution.score)
    assert solve(game) == ("won", (), game.score, 0)


def test_best_finds_a_higher_score():
    games = [Game(LIGHT, deal) for deal in VALIDATION_DEALS[:2]]
    gains = [solve(game, nodes=70_000, best=True).score - solve(game).score for game in games]
    assert min(gains) >= 0
    assert sum(gains) > 0


@pytest.mark.parametrize("nodes", [1, 50, 2000])
def test_too_few_nodes_mean_unknown_and_never_lost(nodes):
    solution = solve(Game(LIGHT, VALIDATION_DEALS[0]), nodes=nodes)
    assert (solution.verdict, solution.actions, solution.score) == ("unknown", (), None)
    assert solution.nodes <= nodes


@pytest.mark.parametrize(("undo_depth", "verdict"), [(5, "won"), (0, "lost")])
def test_it_undoes_its_way_out_of_the_trap_if_it_may(undo_depth, verdict):
    packet = "J " + " ".join(f"[{card}]" for card in run(10, 2).split())
    rules = replace(LIGHT, undo_depth=undo_depth)
    game = endgame(run(13, 2), "A", "K Q", "A", packets={0: packet}, score=500, rules=rules)
    game.step(10)
    assert solve(game).verdict == verdict


def test_it_needs_a_game():
    with pytest.raises(ValueError, match="needs a Game"):
        solve(Game(LIGHT, 0).view())


def test_many_deals_keep_the_three_verdicts_apart():
    summary = solve_deals(deals=VALIDATION_DEALS[:3], nodes=10)
    assert summary["verdicts"] == {"won": 0, "lost": 0, "unknown": 3}


def test_the_command_solves_deals_and_positions(cli, tmp_path):
    assert "reads the unseen cards" in cli("solve --deal 1000000")
    assert json.loads(cli("solve --deals 1000000:1000002 --json"))["verdicts"]["won"] == 2
    assert "100.0%" in cli("solve --deals 1000000:1000001")
    (tmp_path / "lost.txt").write_text(dead_end().to_text())
    answer = json.loads(cli("solve --position lost.txt --env SpiderClassic-v0 --json"))
    assert (answer["verdict"], answer["notes"]) == ("lost", [])
    (tmp_path / "seen.txt").write_text(Game(LIGHT, 1_000_000).view().to_text())
    assert "for that guess only" in cli("solve --position seen.txt")
    (tmp_path / "bad.txt").write_text("pile 0: Z")
    assert "bad.txt: line 1" in cli("solve --position bad.txt", code=2)
    assert "give one of" in cli("solve", code=2)
