"""Playing agents on numbered deals."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spider_agents.evaluation.playing import Played, chosen_deals, play, play_all
from spider_agents.evaluation.results import Evaluation, record_of
from spider_agents.parallel.jobs import Failure, Job, Place, gpus_for, in_order, job_count
from spider_agents.parallel.local_workers import run_all
from spider_agents.parallel.ray_workers import ray_workers
from spider_agents.players.agent import Agent
from spider_agents.registry import Recipe, file_name
from spider_agents.support.progress import Progress, no_progress
from spider_agents.support.stopping import keeping
from spider_agents.variants import DEFAULT_ENV, name_of, rules_of
from spider_gym import Game, Rules
from spider_gym.support.checks import checked_seed, flag, whole_number
from spider_gym.support.files import PathLike, check_free, notify, prepare_folder, user_path, write_output

# Each batch of games gets a new agent, seeded by the batch's place, so the number of jobs changes no result.
BATCH = 10
MOST_TOGETHER = 10_000


class _Batch(NamedTuple):
    seed: int
    rules: Rules
    deals: Sequence[int]
    together: int  # games played side by side


_Answer = tuple[Played, Rules]  # and the rules that the agent learned under


def _play(recipe: Recipe, batch: _Batch) -> Iterator[_Answer]:
    agent = recipe.make(batch.seed)
    learned = agent.trained_on(batch.rules) if hasattr(agent, "trained_on") else batch.rules
    for start in range(0, len(batch.deals), batch.together):
        games = [Game(batch.rules, deal) for deal in batch.deals[start : start + batch.together]]
        for played in play_all(agent, games) if batch.together > 1 else [play(agent, games[0])]:
            yield played, learned


def _play_elsewhere(recipe: Recipe, batch: _Batch, place: Place | None = None) -> list[_Answer]:
    return list(_play(recipe._replace(options={**recipe.options, **(place.inputs if place else {})}), batch))


def _own_files(recipe: Recipe) -> dict[str, Path]:
    """The options that name files which the agent reads for itself."""
    paths = {name: Path(value) for name, value in recipe.options.items() if isinstance(value, os.PathLike)}
    return {name: path for name, path in paths.items() if name not in recipe.files}


def _stamps(recipe: Recipe) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in _own_files(recipe).values() if path.is_file()}


def _play_on_ray(address: str, recipe: Recipe, batches: Sequence[_Batch]) -> Iterator[list[_Answer]]:
    recipe.make(batches[0].seed)  # a wrong name should not wait for a cluster
    work, files = partial(_play_elsewhere, recipe), _own_files(recipe)
    gpus = gpus_for(recipe.options.get("device"))
    with ray_workers(address, [recipe.code()]) as workers:
        for ending in in_order(workers, [Job(work, batch, files, gpus=gpus) for batch in batches]):
            if isinstance(ending, Failure):
                raise ValueError(f"{recipe.name} failed on Ray: {ending.cause}")
            yield ending.result


def _answers(
    recipe: Recipe, batches: Sequence[_Batch], jobs: int, ray: str | None
) -> Generator[_Answer, None, None]:
    """Game by game, in order."""
    if ray is not None:
        lists: Iterable[Iterable[_Answer]] = _play_on_ray(ray, recipe, batches)
    elif jobs > 1:
        lists = run_all(partial(_play_elsewhere, recipe), batches, jobs)
    else:
        lists = (_play(recipe, batch) for batch in batches)
    with closing(lists):  # type: ignore[type-var]
        yield from chain.from_iterable(lists)


def _record_files(folder: PathLike, deals: Sequence[int], force: bool) -> dict[int, Path]:
    """Where each deal's record will go, checked before any game is played."""
    folder = user_path(folder)
    files = {deal: folder / f"deal-{deal}.txt" for deal in deals}
    if len(files) < len(deals):
        raise ValueError("records are named after their deals, so no deal may be listed twice")
    for file in files.values():
        check_free(file, flag("force", force))
    prepare_folder(folder, "deal-*.txt")
    return files


def record_folders(folder: Path, agents: Sequence[str], deals: Sequence[int], force: bool) -> dict[str, Path]:
    """One agent's records go in the folder itself. Several agents get a folder each."""
    folders = {agent: folder / file_name(agent) if len(agents) > 1 else folder for agent in agents}
    if len(folders) < len(agents):
        raise ValueError("records are kept by agent, so no agent may be listed twice")
    for each in folders.values():
        _record_files(each, deals, force)
    return folders


def evaluate(
    agent: Agent | PathLike,
    env: str | Rules = DEFAULT_ENV,
    *,
    games: int | None = None,
    deals: Iterable[int] | None = None,
    seed: int = 0,
    batch_size: int = 1,
    jobs: int = 1,
    ray: str | None = None,
    options: Mapping[str, Any] | None = None,
    records: PathLike | None = None,
    force: bool = False,
    trust_code: bool = False,
    progress: Progress = no_progress,
    **rules: Any,
) -> Evaluation:
    """Play test deals 0 to `games` - 1 (1,000 by default), or `deals`.

    `agent` is an agent, or a name for `make`, which then gets `options` and seeds derived from `seed`, and
    `trust_code`. A model, or an agent of `from_scores`, plays `batch_size` games side by side.
    Only a name can be played in several `jobs` (0: every core), or on the Ray cluster at the address `ray`.
    The folder `records` gets a record of each game; `force` replaces those that are there.
    Other keywords change the env's rules. If Ctrl-C or an error ends it early, the exception's `finished` is
    the evaluation of the games before that, or None.
    """
    played, numbers = rules_of(env, rules), chosen_deals(games, deals)
    seed, jobs = checked_seed(seed), job_count(jobs)
    recipe = Recipe.of(agent, options, flag("trust_code", trust_code))
    recipe.check_named(jobs > 1 or ray is not None)
    together = whole_number("batch_size", batch_size, 1, MOST_TOGETHER)
    size = together * -(-BATCH // together)
    batches = [
        _Batch(_batch_seed(seed, start), played, numbers[start : start + size], together)
        for start in range(0, len(numbers), size)
    ]
    files = {} if records is None else _record_files(records, numbers, force)
    name, stamps = recipe.name, _stamps(recipe)
    results: list[Played] = []
    notes: dict[str, None] = {}

    def so_far() -> Evaluation:
        remarks = [
            *notes,
            *[f"stopped after {len(results):,} of {len(numbers):,} games"] * (len(results) < len(numbers)),
        ]
        now = _stamps(recipe)
        remarks += [f"{path} changed while it played" for path in stamps if now.get(path) != stamps[path]]
        rows, actions = zip(*results, strict=True)
        return Evaluation(name, played, seed, recipe.options, tuple(remarks), rows, actions)

    progress(f"{name} plays", 0.0)
    with (
        keeping(lambda: so_far() if results else None),
        closing(_answers(recipe, batches, jobs, ray)) as answers,
    ):
        for (row, actions), learned in answers:
            results.append((row, actions))
            if learned != played:
                notes[f"trained on {name_of(learned)}, and plays other rules here"] = None
            if file := files.get(row.deal):
                _write_record(file, record_of(name, played, row, actions).to_text(), force)
            if len(results) % BATCH == 0 or len(results) == len(numbers):
                progress(f"{name} plays", len(results) / len(numbers))
    return so_far()


def _write_record(file: Path, text: str, force: bool) -> None:
    if (written := write_output(file, text, force)) != file:
        notify(f"{file} appeared meanwhile, so this game's record is {written}")


def _batch_seed(seed: int, start: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(start,)).generate_state(1)[0])
