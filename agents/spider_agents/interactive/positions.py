"""A position that someone typed, for `hint` and `solve`."""

from contextlib import suppress

from spider_gym import RULES, Game, Rules, kernels


def read_position(text: str | bytes, rules: Rules, seed: int = 0) -> kernels.TypedPosition:
    """Read a position as `Game.from_text` does. If it needs other rules, the error names the `--env`."""
    try:
        return kernels.read_position(text, rules, seed)
    except kernels.OtherRules as error:
        raise ValueError(f"{error}. {_advice(text)}") from None


def _advice(text: str | bytes) -> str:
    fitting = []
    for env, rules in RULES.items():
        with suppress(ValueError):
            Game.from_text(text, rules, 0)
            fitting.append(f"--env {env}")
    if fitting:
        return f"The position reads with {' or '.join(fitting)}"
    return f"If it is meant for other rules, choose them with --env: {', '.join(RULES)}"
