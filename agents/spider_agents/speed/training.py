"""Default PPO at work, and the rate that its arithmetic alone would allow."""

from time import perf_counter

import torch

from spider_agents.algorithms import make_settings
from spider_agents.algorithms.games import dealer_of
from spider_agents.models.networks import Structured
from spider_agents.speed.stopwatch import Calls, Runner
from spider_agents.training.learner import Learner
from spider_agents.training.trainees.matrices import forward
from spider_gym.kernels import PILES, kernel
from spider_gym.support import Array

_SIDE, _PRODUCTS = 48, 1000  # three such matrices fit in any processor's fastest cache


def multiply_adds(network: Structured, moves: float) -> float:
    """Of a step with so many legal moves: forward to act, and forward and back to learn from it."""
    first = PILES * network.pile.weight.numel() + moves * network.move.weight.numel()
    of_table = network.context, network.value_hidden, network.value, network.move_context
    later: float = sum(layer.weight.numel() for layer in of_table)
    later += moves * (network.move_hidden.weight.numel() + network.score.weight.numel())
    return float(3 * first + 4 * later)  # the features need no gradient


@kernel
def _multiply(times: int, out: Array, inputs: Array, weights: Array) -> None:
    for _ in range(times):
        forward(out, inputs, weights, len(inputs), out.shape[1], False)


def _arithmetic(learner: Learner) -> Calls:
    network = learner.model.network
    assert isinstance(network, Structured)
    matrices = [torch.ones(_SIDE + bias, _SIDE, dtype=torch.float32).numpy() for bias in (0, 0, 1)]
    while True:
        started = perf_counter()
        _multiply(_PRODUCTS, *matrices)
        seconds = (perf_counter() - started) / (_PRODUCTS * _SIDE**3)
        yield seconds * multiply_adds(network, dealer_of(learner.algorithm.games).masks.sum(1).mean())


def _updates(learner: Learner) -> Calls:
    while True:
        started = perf_counter()
        learner.improve(0.0)
        yield perf_counter() - started


def training_runners(env: str, threads: int) -> list[Runner]:
    learners = [Learner(make_settings({"env": env, "threads": count})) for count in sorted({1, threads})]
    games, steps = learners[0].settings.num_envs, learners[0].settings.rollout_size
    limit = Runner("only PPO's arithmetic", games, _arithmetic(learners[0]), steps=1)
    one = Runner("train", games, _updates(learners[0]), limit, steps)
    more = [Runner(f"train, threads={threads}", games, _updates(each), one, steps) for each in learners[1:]]
    return [one, *more, limit]
