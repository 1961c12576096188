"""The env as text, and as a tool."""

import inspect
import pickle
import re
from contextlib import closing
from copy import deepcopy

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import RecordEpisodeStatistics

from spider_gym import RULES, Game, Outcome, action_to_words, words_to_action
from spider_gym.wrappers import TextEnv, ToolEnv

DEAL = {"deal": 1_000_000}


def text_env(env="SpiderLight-v0", legal_moves=True, **keywords):
    return TextEnv(gymnasium.make(env, **keywords), legal_moves)


def listed(observation):
    return observation.splitlines()[-1].removeprefix("legal moves: ").split(", ")


def walk(env, seed, steps=300):
    """Yield the observations of a random game."""
    rng, observation = np.random.default_rng(seed), env.reset(seed=seed)[0]
    for _ in range(steps):
        yield observation
        observation, _, ended, _, _ = env.step(str(rng.choice(listed(observation))))
        if ended:
            return


def test_an_observation_has_the_table_the_last_moves_and_the_legal_ones():
    env = text_env("SpiderTwoSuit-v0")
    piles = [
        "[?] [?] [9H] 8S",
        "[?] 9S",
        "[?] (4H) 3H",
        "KS",
        "KS",
        "KH",
        "KH",
        "AH",
        "AH",
        "[?] " * 3 + "AS",
    ]
    position = "\n".join(f"pile {i}: {pile}" for i, pile in enumerate(piles))
    position += "\npacket 3: 5S" + " [?]" * 9 + "\npacket 4: 6S" + " [?]" * 9 + "\nscore: 100\ntime: 7"
    env.reset(options={"position": position.replace("[?] 9S", "[?] " * 14 + "9S")})
    env.step("pile 0 to pile 1")
    assert env.step("undo")[0].splitlines() == [
        "pile 0: [2 hidden] (9H) 8S",
        "pile 1: [14 hidden] 9S",
        "pile 2: [1 hidden] (4H) 3H",
        *(f"pile {i}: {piles[i]}" for i in range(3, 9)),
        "pile 9: [3 hidden] AS",
        "packet 3: 5S [9 hidden]",
        "packet 4: 6S [9 hidden]",
        "joker: free",
        "score 50, seconds left 591, complete runs 4 (S S H H), piles emptied 0, moves kept for undo 0",
        "last moves: pile 0 to pile 1, undo",
        "legal moves: pile 0 to pile 1, "
        + "".join(f"pile {i} to joker, " for i in range(10))
        + "deal packet 3, deal packet 4",
    ]


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("reward", ["shaped", "score"])
def test_it_plays_what_the_env_plays_with_legal_and_illegal_moves(name, reward):
    plain, env, rng = (
        gymnasium.make(name, reward=reward),
        text_env(name, reward=reward),
        np.random.default_rng(0),
    )
    (_, info), (observation, _) = plain.reset(seed=1), env.reset(seed=1)
    for step in range(200):
        legal = np.flatnonzero(info["action_mask"])
        assert list(map(words_to_action, listed(observation))) == legal.tolist()
        action = rng.choice(legal) if step % 3 else rng.integers(236)
        observation, *ours = env.step(plain.game.describe(action) if step % 2 else action_to_words(action))
        _, *theirs = plain.step(action)
        np.testing.assert_equal(ours, theirs)
        assert env.unwrapped.game.to_text() == plain.game.to_text()
        assert observation in env.observation_space
        if theirs[1]:
            break
        info = theirs[-1]


@pytest.mark.parametrize("name", RULES)
def test_no_text_depends_on_an_unseen_card(name):
    env, first, second = text_env(name), text_env(name, reveal=True), text_env(name)
    for step, _ in enumerate(walk(env, 2, 60)):
        game = env.unwrapped.game
        other = game.view().sample(step)
        assert first.reset(options={"game": game})[0] == second.reset(options={"game": other})[0]
        for action in sorted(set(range(236)) - set(game.legal_actions()))[step::30][:9]:
            assert first.step(action_to_words(action))[0] == second.step(action_to_words(action))[0]


def test_the_legal_moves_follow_the_mask_and_can_be_left_out():
    pruned, bare = text_env(prune=True), text_env(legal_moves=False)
    shorter = [len(listed(each)) < len(pruned.unwrapped.game.legal_actions()) for each in walk(pruned, 0, 30)]
    assert any(shorter)
    assert bare.reset(options=DEAL)[0] == text_env().reset(options=DEAL)[0].rpartition("\n")[0]


def test_a_bare_deal_is_read_where_only_one_packet_can_be_meant():
    light, classic = text_env(), text_env("SpiderClassic-v0")
    light.reset(options=DEAL), classic.reset(options=DEAL)
    assert "names no packet" in light.step("deal")[0]
    assert [classic.step("Deal.")[0].count("packet") for _ in range(2)] == [4 + 1 + 1, 3 + 2 + 1]


@pytest.mark.parametrize("reward", ["shaped", "score", "win"])
def test_ten_refusals_in_a_row_lose_the_game_and_earn_what_waiting_would(reward):
    env = TextEnv(RecordEpisodeStatistics(gymnasium.make("SpiderLight-v0", reward=reward)))
    env.reset(options=DEAL)
    steps = [env.step(reply) for reply in ["?"] * 9 + ["deal packet 0"] + ["?", "deal packet 0"] * 5]
    assert [step[2] for step in steps] == [False] * 19 + [True]
    assert "Your" not in steps[9][0]
    observation, _, _, truncated, info = steps[-1]
    assert observation.endswith("You lost: 10 moves in a row were illegal or unreadable.")
    assert (truncated, info["outcome"], info["is_success"]) == (False, Outcome.TIMEOUT, False)
    assert sum(step[1] for step in steps) == pytest.approx(-6 * (reward == "shaped"))
    assert info["episode"]["r"] == pytest.approx(-6 * (reward == "shaped"))
    assert env.unreadable_replies == 14
    with pytest.raises(ResetNeeded):
        env.step("undo")
    assert env.reset(options=DEAL)[0] == text_env().reset(options=DEAL)[0]
    assert env.unreadable_replies == 0


def test_the_last_observation_says_how_the_game_ended():
    env = text_env(time_limit=2)
    piles = "pile 0: K Q J 10 9 8 7 6 5 4 3 2\npile 1: A\n" + "".join(f"pile {i}:\n" for i in range(2, 10))
    env.reset(options={"position": piles})
    assert env.step("pile 1 to pile 0")[0].endswith("You won.")
    env.reset(options=DEAL)
    assert [env.step("?")[0] for _ in range(2)][1].endswith("You lost on time.")


def test_the_system_prompt_states_the_rules_in_force():
    env = text_env(time_limit=77, undo_depth=3)
    light = env.system_prompt
    assert all(
        words in light for words in ("one suit", "joker", "up to 3", "77 seconds", "choose the packet")
    )
    env.reset()
    env.unwrapped.configure(**vars(RULES["SpiderClassic-v0"]))
    assert env.system_prompt == light
    env.reset()
    assert not re.search("joker|undo|choose", env.system_prompt)
    assert all(words in env.system_prompt for words in ("S, H, D and C", "1200 seconds", "adds 350"))
    for example in re.findall('"(?:Move: )?(.*?)"', light):
        words_to_action(example)


def test_bad_input_is_refused_and_changes_nothing():
    env = text_env()
    with pytest.raises(ResetNeeded):
        env.step("undo")
    env.reset()
    for reply in (37, None, b"undo"):
        with pytest.raises(ValueError, match="must be a string"):
            env.step(reply)
    assert env.unwrapped.game.time == 0
    for other in ("SpiderLight-v0", gymnasium.make_vec("SpiderLight-v0", 2), gymnasium.make("CartPole-v1")):
        with pytest.raises(ValueError, match="takes one env"):
            TextEnv(other)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_gymnasium_takes_it():
    check_env(text_env(), skip_render_check=True)
    assert not gymnasium.make(text_env(legal_moves=False).spec).reset()[0].count("legal")
    envs = gymnasium.vector.SyncVectorEnv([text_env] * 2)
    envs.reset(seed=0)
    assert envs.step(("deal packet 0", "?"))[4]["illegal"].tolist() == [False, True]


@pytest.mark.slow
def test_the_async_vector_env_gives_true_observations_or_an_error():
    with pytest.raises(ValueError, match="shared_memory=False"):
        gymnasium.vector.AsyncVectorEnv([text_env])
    with closing(gymnasium.vector.AsyncVectorEnv([text_env], shared_memory=False)) as envs:
        assert envs.reset(seed=3)[0] == (text_env().reset(seed=3)[0],)


def test_a_copy_goes_on_with_the_game():
    env = text_env()
    env.reset(options=DEAL)
    env.step("deal packet 0"), env.step("?")
    assert not re.search(rb"spider_gym\.(conversation|wrappers\.)", pickle.dumps(env))
    copies = [deepcopy(env), pickle.loads(pickle.dumps(env)), env]
    assert len({(each.step("?")[0], each.unreadable_replies) for each in copies}) == 1


def test_the_tool_env_offers_one_tool_and_deals_by_its_row():
    members = [name for name, _ in inspect.getmembers(ToolEnv, inspect.isfunction) if name[0] != "_"]
    assert members == ["get_reward", "move", "reset"]
    env = ToolEnv("SpiderTwoSuit-v0", legal_moves=False)
    prompt = env.reset(prompt=[], **DEAL)
    assert prompt.endswith(text_env("SpiderTwoSuit-v0", False).reset(options=DEAL)[0])
    assert "the suits S and H" in prompt
    assert prompt != env.reset()
    assert "cut off after 7 moves" in ToolEnv(max_episode_steps=7).reset()


def test_a_rollout_that_stops_or_loses_early_earns_no_more_than_one_that_waits():
    env, game = ToolEnv(), Game(**DEAL)
    turn = action_to_words(game.legal_actions()[0])
    rewards = []
    for moves in ([], ["?"] * 12, [turn], [turn, *["deal packet 0", "undo"] * 3]):
        env.reset(**DEAL)
        env.get_reward()
        answers = [env.move(move) for move in moves]
        rewards.append(env.get_reward())
        assert answers.count("The game has ended.") == 2 * (len(moves) == 12)
    assert rewards == pytest.approx([-6, -6, -5.8, -5.8])
