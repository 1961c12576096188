"""An agent's games on training deals, as a Minari dataset."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from spider_agents.evaluation.playing import DEFAULT_BATCH_SIZE, checked_batch_size, chunk_size, play_deals
from spider_agents.parallel.jobs import job_count
from spider_agents.parallel.local_workers import run_all
from spider_agents.players.agent import Agent, own_rules
from spider_agents.registry import Recipe
from spider_agents.support.own_code import importing_from_here
from spider_agents.support.progress import Progress, no_progress
from spider_agents.variants import chosen_env, name_of, rules_of
from spider_gym import Rules, SpiderEnv
from spider_gym.support.checks import checked_seed, flag, whole_number
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike

DEFAULT_EPISODES = 1000
_EPISODES_PER_WRITE = 10


class _Chunk(NamedTuple):
    """Consecutive games that one new agent plays."""

    rules: Rules
    seed: int
    episodes: range
    batch_size: int


@importing_from_here()
def make_dataset(
    agent: Agent | PathLike,
    dataset_id: str | None = None,
    env: str | Rules | None = None,
    *,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    root: PathLike | None = None,
    reward: str = "shaped",
    observation: str = "features",
    force: bool = False,
    batch_size: int = DEFAULT_BATCH_SIZE,
    jobs: int = 1,
    options: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    progress: Progress = no_progress,
    **rules: Any,
) -> Path:
    """Write `episodes` games of `agent` to the folder `root`/`dataset_id`, and return that folder.

    `root` is by default where Minari looks. `agent`, `env`, `options`, `batch_size`, `jobs`, `trust_code`
    and rules are as for `evaluate`.
    """
    require("offline", "A dataset")
    recipe = Recipe.of(agent, options, flag("trust_code", trust_code))
    episodes, seed = whole_number("episodes", episodes, 1, 10**7), checked_seed(seed)
    recipe.check_named(job_count(jobs) > 1)
    batch_size, sample = checked_batch_size(batch_size), recipe.sample(seed)
    played = rules_of(chosen_env(env, {recipe.name: own_rules(sample)}, rules), rules)
    size = chunk_size(sample, batch_size)
    del sample  # A factory's agent may hold a large model.
    name = Path(recipe.name).name
    env_id, jobs = name_of(played).split()[0], job_count(jobs)
    played_in = gymnasium.make(env_id, reward=reward, observation=observation, **asdict(played))
    from spider_agents.offline.dataset_folder import new_dataset

    dataset_id = _usual_id(env_id, name) if dataset_id is None else dataset_id
    about = {
        "algorithm_name": name,
        "description": f"Games of {name} on training deals of {name_of(played)}, with seed {seed}.",
    }
    chunks = [
        _Chunk(played, seed, range(episodes)[start : start + size], batch_size)
        for start in range(0, episodes, size)
    ]
    progress(f"{name} plays", 0.0)
    with new_dataset(root, dataset_id, played_in, about, flag("force", force)) as writer:
        for chunk, games in zip(chunks, run_all(partial(_play, recipe), chunks, jobs), strict=True):
            for start in range(0, len(games), _EPISODES_PER_WRITE):
                writer.add(part := games[start : start + _EPISODES_PER_WRITE])
                progress(f"{name} plays", (chunk.episodes.start + start + len(part)) / episodes)
    return writer.folder


def _usual_id(env_id: str, agent: str) -> str:
    game = re.sub(r"(?<=.)(?=[A-Z])", "-", env_id.removeprefix("Spider").rpartition("-")[0])
    return f"spider/{game}/{'-'.join(re.findall('[A-Za-z0-9_]+', agent)) or 'agent'}-v0".lower()


def _play(recipe: Recipe, chunk: _Chunk) -> list[tuple[int, bytes]]:
    """Return the seed of each game's `reset`, and its actions. The writer replays the games from these."""

    def derived_seed(*key: int) -> int:
        return int(np.random.SeedSequence(chunk.seed, spawn_key=key).generate_state(1, np.uint64)[0]) >> 1

    agent, env = recipe.make(derived_seed(0, chunk.episodes.start)), SpiderEnv(**asdict(chunk.rules))
    seeds = [derived_seed(1, episode) for episode in chunk.episodes]
    deals = [env.reset(seed=seed)[1]["deal"] for seed in seeds]
    games = play_deals(agent, chunk.rules, deals, chunk.batch_size)
    return [(seed, actions) for seed, (_, actions) in zip(seeds, games, strict=True)]
