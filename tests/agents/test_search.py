from dataclasses import replace

import numpy as np
import pytest
from tables import ALL_RULES, CLASSIC, LIGHT, dead_end, endgame, run

import spider_agents
from spider_agents.evaluation import playing
from spider_agents.players.search.look_ahead import MIN_NODES
from spider_agents.players.search.weights_file import SHIPPED, read_weights, write_weights
from spider_gym import RULES, VALIDATION_DEALS, Game, words_to_action


def played(game, nodes=2000):
    return playing.play_one(spider_agents.make("search", nodes=nodes), game)[0]


def test_it_takes_the_shortest_win_and_spares_the_joker():
    result = played(endgame(run(13, 6), "2 A", run(5, 3), empty_bonuses=10))
    assert (result.won, result.moves, result.joker_used) == (True, 2, False)


def test_it_deals_before_it_completes_a_run_that_would_leave_too_few_cards():
    packet = "J " + " ".join(f"[{card}]" for card in run(10, 2).split())
    game = endgame(run(13, 2), "A", "K Q", "A", packets={0: packet})
    trapped = game.copy()
    trapped.step(10)
    assert sum(map(len, trapped.piles)) < 10
    assert played(game, 20_000).won


def test_it_resigns_when_nothing_leads_on():
    game = dead_end()
    game = Game.from_text(game.to_text().replace("[KS] 4S", "KS 4S"), game.rules)
    assert game.legal_actions()
    assert played(game).ending == "resigned"


def test_it_undoes_a_move_that_ruined_the_game():
    packet = "J " + " ".join(f"[{card}]" for card in run(10, 2).split())
    game = endgame(run(13, 2), "A", "K Q", "A", packets={0: packet}, score=500)
    game.step(10)
    result = played(game, 20_000)
    assert result.won
    assert result.undos >= 1


def test_it_plans_anew_when_its_advice_is_not_followed():
    game, agent = Game(LIGHT, VALIDATION_DEALS[1]), spider_agents.make("search", nodes=300)
    newcomer = spider_agents.make("search", nodes=300)
    rng, followed, compared = np.random.default_rng(0), True, 0
    while game.time < 80 and (advice := agent.act(game.view())) is not None:
        if not followed:
            newcomer.reset()
            assert advice == newcomer.act(game.view())
            compared += 1
        action = advice if rng.random() < 0.7 else rng.choice(game.legal_actions())
        followed = action == advice
        game.step(action)
    assert compared >= 5


@pytest.mark.parametrize("seconds", [1, 2, 3])
def test_it_stays_legal_as_the_clock_runs_out(seconds):
    result = played(Game(replace(LIGHT, time_limit=seconds), VALIDATION_DEALS[0]))
    assert result.illegal_actions == 0
    assert result.moves <= seconds


def test_one_node_is_enough_to_play():
    assert played(Game(LIGHT, VALIDATION_DEALS[0]), nodes=1).score > 0


def test_it_refuses_a_game_that_shows_its_cards():
    with pytest.raises(ValueError, match="View"):
        spider_agents.make("search").act(Game(LIGHT, 0))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:1000], lambda data: b"", lambda data: data[:900] + data[904:]]
)
def test_damaged_weights_are_refused(tmp_path, damage):
    (tmp_path / "w.npz").write_bytes(damage((SHIPPED / "light.npz").read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        spider_agents.make("search", weights=tmp_path / "w.npz")


@pytest.mark.parametrize("name", ["judge.rows", "calibration"])
def test_weights_with_a_broken_part_are_refused(tmp_path, name):
    weights = read_weights(SHIPPED / "classic.npz")[0]
    write_weights(tmp_path / "w.npz", weights | {name: weights[name][1:]}, {})
    with pytest.raises(ValueError, match=f"damaged.*{name}"):
        spider_agents.make("search", weights=tmp_path / "w.npz")


def test_all_shipped_weights_stay_under_15_megabytes():
    files = [*SHIPPED.glob("*.npz"), *SHIPPED.parents[2].rglob("*.safetensors")]
    assert len(files) == 8
    assert sum(file.stat().st_size for file in files) < 15e6


@pytest.mark.parametrize("rules", ALL_RULES.values(), ids=ALL_RULES)
def test_an_appraisal_ranks_every_legal_action_and_changes_no_plan(rules):
    game, (agent, twin, newcomer) = Game(rules, VALIDATION_DEALS[2]), (quick_search() for _ in range(3))
    while game.time < 60 and not game.outcome:
        view = game.view()
        appraisal = agent.appraise(view)
        assert sorted(appraisal.actions) == view.legal_actions()
        assert appraisal.scores == sorted(appraisal.scores, reverse=True)
        assert appraisal.scores[-1] >= 0
        assert 0 <= agent.win_probability(view) <= 1
        assert agent.appraise(view) == appraisal == newcomer.appraise(view.sample(0).view())
        newcomer.reset()
        assert newcomer.act(view) in (appraisal.actions[0], None)
        action = agent.act(view)
        assert action == twin.act(view)
        if action is None:
            break
        game.step(action)
    assert game.time > 20


@pytest.mark.slow
@pytest.mark.parametrize("rules", [CLASSIC, replace(CLASSIC, undo_depth=5)], ids=["classic", "with undo"])
def test_the_look_ahead_changes_some_choices_and_the_appraisal_follows_it(rules):
    game, changed = Game(rules, VALIDATION_DEALS[1]), 0
    agent, twin, plain = (spider_agents.make("search", nodes=MIN_NODES - less) for less in (0, 0, 1))
    for _ in range(50):
        view = game.view()
        if not agent._plan:
            appraisal = twin.appraise(view.sample(0).view())
            assert appraisal == agent.appraise(view)
            assert appraisal.scores[0] == max(appraisal.scores)
            changed += appraisal.actions[0] != plain.appraise(view).actions[0]
            assert (action := agent.act(view)) == appraisal.actions[0]
        else:
            action = agent.act(view)
        assert not game.step(action).illegal
    assert 0 < changed < 15


def quick_search():
    return spider_agents.make("search", nodes=200)


def scores_by_words(game, *moves):
    appraisal = spider_agents.make("search").appraise(game.view())
    return [appraisal.scores[appraisal.actions.index(words_to_action(words))] for words in moves]


def test_moves_that_commute_score_alike_and_a_detour_costs_its_seconds():
    game = endgame(run(13, 6), "2 A", run(5, 3), empty_bonuses=10, rules=replace(LIGHT, jokers=0))
    first, second, detour = scores_by_words(game, "pile 2 to pile 0", "pile 1 to pile 2", "pile 1 to pile 3")
    won = game.copy()
    won.step(20)
    won.step(10)
    assert first == pytest.approx(5000 + won.score)
    assert second == pytest.approx(first)
    assert 2 < first - detour < 12


def test_a_move_that_loses_scores_nothing():
    packet = "J " + " ".join(f"[{card}]" for card in run(10, 2).split())
    game = endgame(run(13, 2), "A", "K Q", "A", packets={0: packet})
    trap, way_on = scores_by_words(game, "pile 1 to pile 0", "pile 0 to joker")
    assert trap == 0 < way_on


def test_the_win_probability_of_a_decided_game_is_exact():
    agent, game = spider_agents.make("search"), endgame(run(13, 2), "A")
    assert agent.win_probability(game.view()) == 1
    game.step(10)
    assert (agent.win_probability(game.view()), agent.appraise(game.view()).actions) == (1, [])
    lost = Game.from_text(dead_end().to_text().replace("[KS] 4S", "KS 4S"), CLASSIC)
    assert agent.win_probability(lost.view()) == 0
    assert agent.appraise(lost.view()).scores == [0]


def test_new_games_are_likelier_won_under_easier_rules():
    agent = quick_search()
    light, _, four_suits, classic = (
        np.mean([agent.win_probability(Game(rules, deal).view()) for deal in VALIDATION_DEALS[:10]])
        for rules in RULES.values()
    )
    assert 0.2 < classic < 0.8 < four_suits < light


@pytest.mark.parametrize("question", ["appraise", "win_probability"])
def test_no_question_takes_a_game_that_shows_its_cards(question):
    with pytest.raises(ValueError, match="View"):
        getattr(quick_search(), question)(Game(LIGHT, 0))
