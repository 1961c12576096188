"""The dataset that an offline algorithm learns from when it is given none."""

import hashlib
from pathlib import Path
from typing import Any

from spider_agents.benchmarking.entry import Entry
from spider_agents.benchmarking.plan import Plan
from spider_agents.offline.datasets import make_dataset
from spider_agents.parallel.jobs import Place
from spider_gym import RULES, Rules

FORMAT = 1  # of teacher.json
TEACHER = "pretrained"
_ID = "teacher-v0"


def shipped_checksum() -> str:
    """Return a checksum of the shipped policies, since another release may have others."""
    from spider_agents.models.pretrained import shipped_policy

    return hashlib.sha256(
        b"".join(shipped_policy(rules).read_bytes() for rules in RULES.values())
    ).hexdigest()


def episodes(plan: Plan) -> int:
    return min(max(plan.steps // 1000, 10), 2000)


def described(plan: Plan, entry: Entry) -> str:
    """Return words for the dataset that an entry learns from."""
    return (
        "a given dataset"
        if entry.settings.get("dataset")
        else f"{episodes(plan):,} games of the agent {TEACHER}"
    )


def dataset_in(folder: Path) -> Path:
    return folder / _ID


def marker_in(folder: Path) -> Path:
    """Return the file that is written once the dataset is whole."""
    return folder / "teacher.json"


def record(task: tuple[Plan, Rules, str], place: Place) -> dict[str, Any]:
    plan, rules, observation = task
    about: dict[str, Any] = {"episodes": episodes(plan), "seed": plan.seed}
    make_dataset(
        TEACHER,
        _ID,
        rules,
        root=place.folder,
        observation=observation,
        progress=lambda _, share: place.report(share),
        **about,
    )
    return {"format": FORMAT, "teacher": TEACHER, "checksum": shipped_checksum(), **about}
