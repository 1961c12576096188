"""Playing agents on numbered deals, or from given games and positions."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spider_agents.evaluation.chat_games import play_at_once
from spider_agents.evaluation.playing import (
    DEFAULT_BATCH_SIZE,
    OnMove,
    Played,
    checked_batch_size,
    chosen_deals,
    chunk_size,
    play_deals,
)
from spider_agents.evaluation.record_folders import record_file, record_folders, write_record
from spider_agents.evaluation.results import Evaluation, record_of
from spider_agents.evaluation.starts import Start, games_of, listed_starts, rules_among
from spider_agents.models import POLICY_FILE
from spider_agents.parallel.jobs import Failure, Job, Place, gpus_for, in_order, job_count
from spider_agents.parallel.local_workers import run_all
from spider_agents.parallel.ray_session import checked_for_ray
from spider_agents.parallel.ray_workers import ray_workers
from spider_agents.players.agent import Agent, own_rules
from spider_agents.players.chat import ChatAgent
from spider_agents.registry import Recipe
from spider_agents.support.own_code import importing_from_here
from spider_agents.support.progress import Progress, no_progress
from spider_agents.support.source_files import named_files
from spider_agents.support.stopping import keeping
from spider_agents.variants import chosen_env, name_of, rules_of
from spider_gym import Game, Rules
from spider_gym.support.checks import checked_seed, flag
from spider_gym.support.files import PathLike

_PROGRESS_INTERVAL = 10  # games


class _Chunk(NamedTuple):
    """Consecutive games that one new agent plays."""

    start: int  # the index of its first game
    seed: int
    rules: Rules
    deals: Sequence[int | Game]
    batch_size: int


_Answer = tuple[Played, Rules]  # a game, and the rules that its agent was trained under


def _play(recipe: Recipe, chunk: _Chunk, on_move: OnMove = lambda ended: None) -> Iterator[_Answer]:
    agent = recipe.make(chunk.seed)
    learned = agent.trained_on(chunk.rules) if hasattr(agent, "trained_on") else chunk.rules
    games = play_deals(
        agent, chunk.rules, chunk.deals, chunk.batch_size, lambda ended: on_move(chunk.start + ended)
    )
    return ((played, learned) for played in games)


def _play_in_worker(recipe: Recipe, chunk: _Chunk, place: Place | None = None) -> list[_Answer]:
    return list(_play(recipe._replace(options={**recipe.options, **(place.inputs if place else {})}), chunk))


def _own_files(recipe: Recipe) -> dict[str, Path]:
    """Return the options that name files which the agent reads for itself."""
    paths = {name: Path(value) for name, value in recipe.options.items() if isinstance(value, os.PathLike)}
    return {name: path for name, path in paths.items() if name not in recipe.files}


def _modification_times(recipe: Recipe) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in _own_files(recipe).values() if path.is_file()}


def _play_on_ray(
    address: str, upload: list[Path], recipe: Recipe, chunks: Sequence[_Chunk]
) -> Iterator[list[_Answer]]:
    work, files = partial(_play_in_worker, recipe), _own_files(recipe)
    named = named_files(
        [value for name, value in recipe.options.items() if name not in recipe.files], POLICY_FILE
    )
    gpus = gpus_for(recipe.options.get("device"))
    with ray_workers(address, [recipe.code()], [*upload, *map(Path, named)]) as workers:
        for ending in in_order(workers, [Job(work, chunk, files, gpus=gpus) for chunk in chunks]):
            if isinstance(ending, Failure):
                raise ValueError(f"{recipe.name} failed on Ray: {ending.cause}")
            yield ending.result


def _answers(
    recipe: Recipe, chunks: Sequence[_Chunk], jobs: int, ray: str | None, upload: list[Path], on_move: OnMove
) -> Generator[tuple[int, _Answer], None, None]:
    """Yield the games of all chunks in order, each with its index."""
    if ray is not None:
        lists: Iterable[Iterable[_Answer]] = _play_on_ray(ray, upload, recipe, chunks)
    elif jobs > 1 and len(chunks) > 1:
        lists = run_all(partial(_play_in_worker, recipe), chunks, jobs)
    else:
        lists = (_play(recipe, chunk, on_move) for chunk in chunks)
    with closing(lists):  # type: ignore[type-var]
        yield from enumerate(chain.from_iterable(lists))


def _chat_answers(
    agent: ChatAgent, rules: Rules, deals: Sequence[int | Game]
) -> Generator[tuple[int, _Answer], None, None]:
    """Play in this process whatever the jobs, since a worker that is stopped loses its finished games."""
    with closing(play_at_once(agent, rules, deals)) as games:
        yield from ((index, (played, rules)) for index, played in games)


@importing_from_here()
def evaluate(
    agent: Agent | PathLike,
    env: str | Rules | None = None,
    *,
    games: int | None = None,
    deals: Iterable[int] | None = None,
    starts: Iterable[Start] | None = None,
    seed: int = 0,
    batch_size: int = DEFAULT_BATCH_SIZE,
    jobs: int = 1,
    ray: str | None = None,
    upload: Iterable[PathLike] = (),
    options: Mapping[str, Any] | None = None,
    records: PathLike | None = None,
    force: bool = False,
    trust_code: bool = False,
    progress: Progress = no_progress,
    **rules: Any,
) -> Evaluation:
    """Play test deals 0 to `games` - 1 (1,000 by default), or `deals`, or play on from `starts`.

    `starts` holds `Game`s, which are copied and bring their rules, or positions as text.
    `agent` is an agent, or a name for `make`, which then gets `options` and seeds derived from `seed`, and
    `trust_code`. Models, `greedy` and agents of `from_scores` play up to `batch_size` games side by side.
    Only a name can be played in several `jobs` (0: every core), or on the Ray cluster at the address `ray`,
    which gets your code, the files that `options` name, and those in `upload`. An agent of `from_chat`
    always plays in this process.
    The folder `records` gets a record of each game; `force` replaces those that are there, at the end.
    Without `env`, a model plays by the rules that it learned under, and any other agent plays Spider Light.
    Other keywords change the rules. If Ctrl-C or an error ends it early, the exception's `finished` is
    the evaluation of the games before that, or None.
    """
    if starts is not None and (games is not None or deals is not None):
        raise ValueError("give starts, games or deals, not several of them")
    given, kind = ([], "deal") if starts is None else (listed_starts(starts), "start")
    numbers = range(len(given)) or chosen_deals(games, deals)
    env, seed, jobs = rules_among(given) if env is None else env, checked_seed(seed), job_count(jobs)
    recipe = Recipe.of(agent, options, flag("trust_code", trust_code))
    recipe.check_named(jobs > 1 or ray is not None)
    uploads = checked_for_ray(ray, upload, [recipe.options.get("device")])
    batch_size = checked_batch_size(batch_size)
    sample = recipe.sample(seed, any_device=ray not in (None, "local"))
    played = rules_of(chosen_env(env, {recipe.name: own_rules(sample)}, rules), rules)
    positions = games_of(given, played)
    origins: Sequence[int | Game] = positions or numbers
    size, chat = chunk_size(sample, batch_size), sample if isinstance(sample, ChatAgent) else None
    del sample  # A factory's agent may hold a large model.
    chunks = [
        _Chunk(start, _chunk_seed(seed, start), played, origins[start : start + size], batch_size)
        for start in range(0, len(numbers), size)
    ]
    name, stamps = recipe.name, _modification_times(recipe)
    results: dict[int, Played] = {}
    notes: dict[str, None] = {}
    reported = 0

    def report(ended: int) -> None:
        nonlocal reported
        if ended >= min(reported + _PROGRESS_INTERVAL, len(numbers)):
            reported = ended
            progress(f"{name} plays", ended / len(numbers))

    def so_far() -> Evaluation:
        remarks, order = list(notes), sorted(results)
        if len(results) < len(numbers):
            remarks.append(f"stopped after {len(results):,} of {len(numbers):,} games")
            remarks += ["the games that ended first are no fair sample"] * bool(chat and chat.concurrency > 1)
        now = _modification_times(recipe)
        remarks += [f"{path} changed while it played" for path in stamps if now.get(path) != stamps[path]]
        rows, actions = zip(*(results[index] for index in order), strict=True)
        starts = tuple(positions[index] for index in order if positions)
        return Evaluation(name, played, seed, recipe.options, tuple(remarks), rows, actions, starts)

    answers = (
        _chat_answers(chat, played, origins) if chat else _answers(recipe, chunks, jobs, ray, uploads, report)
    )
    with (
        keeping(lambda: so_far() if results else None),
        record_folders(records, [name], numbers, force, kind) as folders,
        closing(answers),
    ):
        progress(f"{name} plays", 0.0)
        for index, ((row, actions), learned) in answers:
            results[index] = row, actions
            if learned != played:
                notes[f"trained on {name_of(learned)}, and plays other rules here"] = None
            if folders:
                record = record_of(name, played, row, actions, origins[index])
                write_record(record_file(folders[name], kind, numbers[index]), record.to_text())
            report(len(results))
    return so_far()


def _chunk_seed(seed: int, start: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(start,)).generate_state(1)[0])
