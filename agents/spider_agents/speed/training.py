"""The steps a second that default PPO takes."""

from time import perf_counter

from spider_agents.algorithms import make_settings
from spider_agents.models.devices import repeatable_threads
from spider_agents.speed.stopwatch import Calls, Runner
from spider_agents.training.learner import Learner


def _updates(learner: Learner) -> Calls:
    while True:
        with repeatable_threads(learner.settings.threads, learner.device):
            started = perf_counter()
            learner.update(0.0)
            seconds = perf_counter() - started
        yield seconds


def training_runners(env: str, threads: int) -> list[Runner]:
    learners = [Learner(make_settings({"env": env, "threads": count})) for count in sorted({1, threads})]
    games = learners[0].settings.num_envs
    steps = games * learners[0].settings.rollout_steps
    one = Runner("train", games, _updates(learners[0]), steps=steps)
    return [
        one,
        *(Runner(f"train, threads={threads}", games, _updates(each), one, steps) for each in learners[1:]),
    ]
