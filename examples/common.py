"""What the examples for other libraries share: their options, and their reports."""

import argparse
from collections.abc import Sequence

import numpy as np

import spider_agents
from spider_gym import RULES, VALIDATION_DEALS

# Without the stall limit, lost games would fill the batches until their clock runs out.
KEYWORDS = {"prune": True, "stall_limit": 40}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**31:
        raise ValueError(text)
    return int(text)


def options(library: str, steps: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=f"Masked PPO on {library}.")
    parser.add_argument("--env", default="SpiderLight-v0", choices=RULES)
    parser.add_argument("--steps", type=positive, default=steps)
    parser.add_argument("--games", type=positive, default=50, help="validation deals to play")
    parser.add_argument("--seed", type=seed, default=0)
    return parser


def log(steps: int, scores: Sequence[float] | np.ndarray, illegal: int) -> None:
    """Print a line of progress. `scores` are those of the games that have ended lately."""
    score = np.mean(scores) if len(scores) else np.nan
    print(f"{steps:,} steps: score {score:.0f}, {illegal:.0f} illegal actions", flush=True)


def validate(label: str, agent: spider_agents.Agent, args: argparse.Namespace) -> None:
    print(f"{label}: {spider_agents.evaluate(agent, args.env, deals=VALIDATION_DEALS[: args.games])}")
