"""Minari datasets, and behaviour cloning from them."""

import errno
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tracemalloc
import warnings

import gymnasium
import h5py
import minari
import numpy as np
import pytest
from trained_policy import ON_FEATURES

import spider_agents
from spider_agents.offline.examples import Dataset, Examples
from spider_agents.training.run_folder import RunFolder
from spider_gym import TRAINING_DEALS, VALIDATION_DEALS

TINY = {"algo": "bc", "batch_size": 4, "width": 8, "steps": 64, "eval_games": 0}
TWO_SUIT = gymnasium.spec("SpiderTwoSuit-v0").to_json()
REVEALING = json.dumps({"id": "SpiderLight-v0", "kwargs": {"reveal": True}})


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


@pytest.fixture
def _no_curve(monkeypatch):
    monkeypatch.setattr("spider_agents.training.curve.draw_curve", lambda *arguments: None)


def small(agent="random", dataset_id="small-v0", **keywords):
    return spider_agents.make_dataset(agent, dataset_id, **{"episodes": 2, "time_limit": 12, **keywords})


def actions(folder):
    return [episode.actions.tolist() for episode in minari.MinariDataset(folder / "data")]


class Scripted:
    """In each game, plays the next list of actions and then resigns. None is the first legal action."""

    def __init__(self, *games):
        self._games = iter(games)

    def reset(self):
        self._script = list(next(self._games))

    def act(self, view):
        if self._script:
            action = self._script.pop(0)
            return int(view.action_mask().argmax()) if action is None else action


def test_minari_opens_the_dataset_and_its_episodes_replay_in_the_recovered_env(cli):
    printed = cli("dataset random --episodes 3 --env SpiderTwoSuit-v0 --time-limit 15 --reward score")
    assert "--dataset spider/two-suit/random-v0" in printed
    assert list(minari.list_local_datasets()) == ["spider/two-suit/random-v0"]
    dataset = minari.load_dataset("spider/two-suit/random-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (3, 45)
    env, deals = dataset.recover_environment(), set()
    for episode, about in zip(dataset, dataset.storage.get_episode_metadata(range(3)), strict=True):
        assert env.reset(seed=about["seed"])[1]["deal"] == about["options"]["deal"]
        observation, info = env.reset(options=about["options"])
        deals.add(info["deal"])
        assert set(episode.infos) == set(info) - {"deal"}
        for t, action in enumerate(episode.actions):
            assert np.array_equal(observation, episode.observations[t])
            assert np.array_equal(info["action_mask"], episode.infos["action_mask"][t])
            observation, *step, info = env.step(action)
            assert step == [episode.rewards[t], episode.terminations[t], episode.truncations[t]]
        assert (about["ending"], env.unwrapped.game.rules.suits) == ("timeout", 2)
    assert len(deals) == 3
    assert all(deal in TRAINING_DEALS for deal in deals)


def test_a_root_may_be_a_relative_path(cli, tmp_path):
    assert "--dataset here/spider/light/random-v0" in cli(
        "dataset random --root here --episodes 1 --time-limit 3"
    )
    assert len(actions(tmp_path / "here/spider/light/random-v0")[0]) == 3


def test_the_seed_decides_the_games():
    first, again, other = (small(dataset_id=f"a-v{i}", seed=seed) for i, seed in enumerate((1, 1, 2)))
    assert actions(first) == actions(again) != actions(other)


@pytest.mark.slow
def test_the_number_of_jobs_changes_no_game():
    one, two = (small(dataset_id=f"a-v{jobs}", episodes=11, jobs=jobs) for jobs in (1, 2))
    assert actions(one) == actions(two)


def test_a_resignation_is_a_truncation_and_is_counted():
    dataset = minari.MinariDataset(small(Scripted([None, None], [], [None]), episodes=3) / "data")
    assert [episode.truncations.tolist() for episode in dataset] == [[False, True], [True]]
    assert not any(episode.terminations.any() for episode in dataset)
    assert dataset.storage.metadata["endings"] == {"resigned": 2, "resigned at once": 1}
    with pytest.raises(ValueError, match="nothing to write"):
        small(Scripted([], []), "empty-v0")


def test_a_dataset_is_replaced_only_when_asked_and_nothing_else_ever_is(cli, root):
    folder = small()
    before = actions(folder)
    for place in (folder, folder / "data"):
        (place / "notes.txt").write_text("mine")
    line = "dataset random --id small-v0 --episodes 1 --time-limit 5"
    assert "--force" in cli(line, code=2)
    assert actions(folder) == before
    assert json.loads(cli(f"{line} --force --json"))["total_steps"] == 5
    assert (folder / "notes.txt").read_text() == (folder / "data/notes.txt").read_text() == "mine"
    shutil.rmtree(folder / "data")
    assert "is no dataset" in cli(f"{line} --force", code=2)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_write_that_fails_leaves_what_was_there(root, monkeypatch, failure):
    before = actions(small())

    def fail(*arguments, **keywords):
        raise failure

    monkeypatch.setattr(h5py.Group, "create_dataset", fail)
    for dataset_id in ("small-v0", "new-v0"):
        with pytest.raises(type(failure)):
            small(dataset_id=dataset_id, force=True, seed=1)
    assert [path.name for path in root.iterdir() if path.is_dir()] == ["small-v0"]
    assert actions(root / "small-v0") == before


@pytest.mark.slow
def test_a_killed_write_leaves_no_dataset_and_the_next_one_clears_its_draft(root):
    script = (
        "import os, spider_agents; spider_agents.make_dataset('random', 'small-v0', episodes=20, "
        "time_limit=9, progress=lambda activity, share: share and os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert not minari.list_local_datasets()
    with pytest.raises(ValueError, match="incomplete"):
        Dataset(str(root / ".small-v0.draft"))
    assert len(actions(small())) == 2
    assert [path.name for path in root.iterdir() if path.is_dir()] == ["small-v0"]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_hdf5_out_of_space_gives_one_clear_error(root):
    script = (
        "import resource, spider_agents.cli as cli, spider_agents as agents;"
        "agents.make_dataset('random', 'a-v0', episodes=1);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000));"
        "cli.main('dataset random --id b-v0 --episodes 90 --time-limit 20'.split())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr[-2000:]
    assert "cannot write" in done.stderr
    assert [path.name for path in root.iterdir() if path.is_dir()] == ["a-v0"]


@pytest.mark.slow
def test_memory_stays_flat_as_episodes_grow():
    def peak(episodes):
        tracemalloc.start()
        try:
            folder = small(dataset_id=f"a-v{episodes}", episodes=episodes, time_limit=100)
            Examples(Dataset(str(folder)), 0.99)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(50) < 1.3 * peak(10)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("serch", "did you mean 'search'"),
        ("random --id mine", "mine-v0"),
        ("random --id ../up-v0", "mine-v0"),
        ("random --episodes 0", "episodes must be"),
        ("random --reward scor", "did you mean 'score'"),
        ("random --nodes 5", "cannot make the agent"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(cli, tmp_path, line, message):
    assert message in cli(f"dataset {line}", code=2)
    assert not list(tmp_path.iterdir())


def test_examples_hold_discounted_returns_and_no_illegal_action():
    folder = small(Scripted([None, 0, None]), episodes=1)
    episode = minari.MinariDataset(folder / "data")[0]
    examples = Examples(Dataset("small-v0"), 0.5)
    assert len(examples) == 2
    read = examples.read(np.array([1, 0]))
    assert read["actions"].tolist() == episode.actions[[2, 0]].tolist()
    assert read["returns"] == pytest.approx([episode.rewards[2], episode.rewards @ [1, 0.5, 0.25]])
    assert read["observations"] == pytest.approx(episode.observations[[2, 0]], rel=1e-3)


def test_bc_takes_its_game_from_the_dataset_and_draws_its_curve(cli, tmp_path):
    small(env="SpiderTwoSuit-v0")
    line = "train --algo bc --dataset small-v0 --steps 9 --set batch_size=4 --eval-games 1 --json"
    assert json.loads(cli(f"{line} --out run"))["env"] == "SpiderTwoSuit-v0 with time_limit=12"
    assert (tmp_path / "run/learning-curve.png").stat().st_size
    assert json.loads(cli(f"{line} --out run --resume"))["steps"] == 64


@pytest.mark.usefixtures("_no_curve")
def test_bc_on_another_env_says_what_it_learned_under(tmp_path):
    spider_agents.train(tmp_path / "run", dataset=small(), env="SpiderTwoSuit-v0", **TINY)
    played = spider_agents.evaluate(tmp_path / "run", "SpiderTwoSuit-v0", games=1, time_limit=12)
    assert "trained on SpiderLight-v0" in played.notes[0]


@pytest.mark.usefixtures("_no_curve")
def test_bc_learns_the_same_without_deals_and_seeds(tmp_path):
    folder = small()
    spider_agents.train(tmp_path / "with", dataset=folder, **TINY)
    spoil_metadata(folder, spider_gym_checksum=None)
    with h5py.File(folder / "data/main_data.hdf5", "a") as file:
        for episode in file.values():
            del episode.attrs["seed"], episode.attrs["options/deal"]
    spider_agents.train(tmp_path / "without", dataset=folder, **TINY)
    assert len({(tmp_path / name / "policy.safetensors").read_bytes() for name in ("with", "without")}) == 1


@pytest.mark.usefixtures("_no_curve")
def test_bc_resumes_on_a_moved_dataset_but_not_on_a_changed_one(tmp_path):
    run = tmp_path / "run"
    spider_agents.train(run, dataset=small(), **TINY)
    moved = (tmp_path / "minari/small-v0").rename(tmp_path / "moved")
    small(seed=1)
    with pytest.raises(ValueError, match="other games"):
        spider_agents.train(run, resume=True, steps=128)
    assert (run / "result.json").exists()
    assert spider_agents.train(run, resume=True, steps=128, dataset=moved)["steps"] == 128


def spoil_metadata(folder, **changes):
    path = folder / "data/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def spoil_episode(folder, name, value, checksum=False):
    if not checksum:
        spoil_metadata(folder, spider_gym_checksum=None)
    with h5py.File(folder / "data/main_data.hdf5", "a") as file:
        if value is None:
            del file[f"episode_1/{name}"]
        else:
            file[f"episode_1/{name}"][3] = value


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (shutil.rmtree(folder), small(dataset_id="small-v1")), "did you mean 'small-v1'"),
        (lambda folder: (folder / "data/metadata.json").write_text("{"), "cannot learn from"),
        (lambda folder: os.truncate(folder / "data/main_data.hdf5", 5000), "is damaged"),
        (lambda folder: spoil_metadata(folder, spider_gym_format=2), "newer spider-gym"),
        (lambda folder: spoil_metadata(folder, env_spec=gymnasium.spec("CartPole-v1").to_json()), "CartPole"),
        (lambda folder: spoil_episode(folder, "infos", None), "record_infos=True"),
        (lambda folder: spoil_episode(folder, "observations", np.nan), "episode 1 holds numbers"),
        (lambda folder: spoil_episode(folder, "observations", 1e9), "episode 1 holds numbers"),
        (lambda folder: spoil_episode(folder, "actions", 236), "episode 1 holds numbers"),
        (lambda folder: spoil_episode(folder, "rewards", 1.0, checksum=True), "checksum does not match"),
        (lambda folder: spoil_metadata(folder, total_episodes=1), "checksum does not match"),
        (lambda folder: spoil_metadata(folder, env_spec=TWO_SUIT), "checksum does not match"),
        (lambda folder: small(observation="cards", force=True), "holds 'cards', not 'features'"),
        (lambda folder: spoil_metadata(folder, env_spec=REVEALING), "reveal the unseen cards"),
    ],
)
@pytest.mark.filterwarnings("ignore:Misconfigured dataset")
def test_a_dataset_that_bc_cannot_use_is_refused_and_starts_no_run(cli, tmp_path, spoil, message):
    spoil(small())
    assert message in cli(
        "train --algo bc --dataset small-v0 --out run --steps 1 --set observation=features", code=2
    )
    RunFolder(tmp_path / "run").check_unused()


@pytest.mark.slow
@pytest.mark.usefixtures("_no_curve")
def test_bc_learns_to_win_from_a_good_player(tmp_path):
    dataset = spider_agents.make_dataset(ON_FEATURES, episodes=40)
    spider_agents.train(tmp_path / "run", algo="bc", dataset=dataset, steps=40_000, eval_games=0)
    assert RunFolder(tmp_path / "run").read_log()[-1]["agreement"] > 0.6
    assert spider_agents.evaluate(tmp_path / "run", deals=VALIDATION_DEALS[:20]).win_rate >= 0.6


def test_minari_may_describe_a_dataset_and_add_to_it(caplog):
    dataset = minari.MinariDataset(small() / "data")
    dataset.storage.update_metadata({"description": "mine"})
    assert len(Examples(Dataset("small-v0"), 1)) == 24
    assert not caplog.text
    dataset.storage.update_from_storage(minari.MinariDataset(small(dataset_id="more-v0") / "data").storage)
    assert len(Examples(Dataset("small-v0"), 1)) == 48
    assert "gained 2 episodes" in caplog.text


def test_a_dataset_that_changes_while_it_is_read_is_refused():
    small()
    examples = Dataset("small-v0").examples(1)
    next(examples)
    small(seed=1, force=True)
    with pytest.raises(ValueError, match="changed while it was read"):
        list(examples)


def test_ctrl_c_keeps_the_finished_episodes_under_another_id(root, caplog):
    before = actions(small())
    for version in range(2):
        with pytest.raises(KeyboardInterrupt):
            small(
                episodes=30,
                force=True,
                progress=lambda _, share: share and signal.raise_signal(signal.SIGINT),
            )
        assert f"small-kept-v{version}" in caplog.text
    assert actions(root / "small-v0") == before
    assert actions(root / "small-kept-v0") == actions(small(dataset_id="ten-v0", episodes=10))
    assert len(Examples(Dataset("small-kept-v1"), 1)) == 120


def test_a_kill_between_two_datasets_gives_the_old_one_back(root):
    before = actions(small())
    (root / ".small-v0.draft").mkdir()
    (root / "small-v0/data").rename(root / ".small-v0.draft/replaced")
    with pytest.raises(ValueError, match="already holds"):
        small(seed=1)
    assert actions(root / "small-v0") == before


@pytest.mark.usefixtures("_no_curve")
@pytest.mark.parametrize("observation", ["features", "cards", "compact"])
def test_the_suggested_command_works(cli, observation):
    line = "dataset random --episodes 1 --time-limit 5 --force --observation"
    suggested = shlex.split(cli(line, observation).rpartition("spider-gym ")[2])
    assert "Trained for" in cli(*suggested, "--steps", 1, "--eval-games", 0)


@pytest.mark.parametrize("shown_in", ["infos", "options"])
def test_no_policy_learns_from_test_deals(root, tmp_path, shown_in):
    def recorded(version, deal):
        env = gymnasium.make("SpiderLight-v0", deals=[deal])
        observation, info = env.reset()
        following, reward, _, _, later = env.step(230)
        keys = ("action_mask", "deal") if shown_in == "infos" else ("action_mask",)
        episode = minari.data_collector.EpisodeBuffer(
            options={"deal": deal} if shown_in == "options" else None,
            observations=np.array([observation, following]),
            actions=np.array([230]),
            rewards=[reward],
            terminations=[False],
            truncations=[True],
            infos={key: np.array([info[key], later[key]]) for key in keys},
        )
        with warnings.catch_warnings(action="ignore"):
            return minari.create_dataset_from_buffers(f"own-v{version}", [episode], env).id

    assert spider_agents.train(tmp_path / "fair", dataset=recorded(0, TRAINING_DEALS[0]), **TINY)
    with pytest.raises(ValueError, match="episode 0 is of test deal 7"):
        spider_agents.train(tmp_path / "unfair", dataset=recorded(1, 7), **TINY)
