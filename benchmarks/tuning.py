"""Run the sweep of tuning.toml in runs/tuning/, and write its scores into the results."""

import tomllib
from pathlib import Path
from statistics import fmean
from typing import Any

from sections import table, write_section

import spider_agents

PLAN = Path(__file__).with_suffix(".toml")


def scores(sweep: dict[str, Any], runs: list[dict[str, Any]]) -> str:
    """Return one algorithm's table, with a row for each learning rate."""
    algo, other = sweep["algo"], list(sweep)[-1]
    defaults, rows = getattr(spider_agents, algo.upper()).Settings, []
    for rate in sweep["learning_rate"]:
        rows.append({f"`{algo}`": f"`learning_rate={rate}`"})
        for value in sweep[other]:
            name = f"{algo} learning_rate={rate} {other}={value}"
            score = f"{fmean(run['curve_area'] for run in runs if run['name'] == name):,.0f}"
            is_default = (rate, value) == (defaults.learning_rate, getattr(defaults, other))
            rows[-1][f"`{other}={value}`"] = f"**{score}**" if is_default else score
    return table(rows)


if __name__ == "__main__":
    results = spider_agents.benchmark("runs/tuning", PLAN)
    if results.failures:
        raise SystemExit(f"these runs failed: {results.failures}")
    sweeps = tomllib.loads(PLAN.read_text())["sweep"]
    write_section("tuning", "\n".join(scores(sweep, results.runs) for sweep in sweeps))
