import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import spider_agents
from spider_agents.algorithms import ALGORITHMS
from spider_agents.cli import display, options
from spider_agents.cli.endings import resumable
from spider_agents.support.own_code import names_code
from spider_agents.training.run_folder import RunFolder


@options.with_rules
def train(
    out: Annotated[Path, Option(help="The run's folder: a new or empty one, unless you resume.")],
    env: options.ModelsEnv = None,
    algo: Annotated[
        str | None, Option(help=f"{', '.join(ALGORITHMS)}, or module:Class.", show_default="ppo")
    ] = None,
    policy: Annotated[
        str | None,
        Option(help="structured, afterstate, relational, mlp, or module:Class.", show_default="structured"),
    ] = None,
    seed: Annotated[
        int | None, options.whole(help="With --steps, it decides the model.", show_default="0")
    ] = None,
    steps: Annotated[int | None, options.whole(help="Train for this many steps.")] = None,
    minutes: Annotated[float | None, Option(help="Train for this long.", show_default="5")] = None,
    init: Annotated[str | None, Option(help="Start from this model: a run's folder, or pretrained.")] = None,
    dataset: Annotated[str | None, Option(help="For bc: a Minari dataset's id or folder.")] = None,
    device: Annotated[str | None, Option(help="A torch device, such as cuda.", show_default="cpu")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in the folder.")] = False,
    eval_games: Annotated[
        int | None, options.whole(help="Validation deals to play at the end.", show_default="1000")
    ] = None,
    validate_every: Annotated[
        int | None, options.whole(help="Also play validation deals after every so many steps, for the log.")
    ] = None,
    validation_games: Annotated[
        int | None, options.whole(help="The deals to play each time.", show_default="100")
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any other setting, such as reward=score."),
    ] = None,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
    **rules: Any,
) -> None:
    """Train an agent, and evaluate it beside the baselines. Ctrl-C saves."""
    settings = options.given(
        env=env,
        algo=algo,
        policy=policy,
        seed=seed,
        steps=steps,
        minutes=minutes,
        init=init,
        dataset=dataset,
        device=device,
        eval_games=eval_games,
        validate_every=validate_every,
        validation_games=validation_games,
    )
    settings = options.with_assignments(settings | rules, changes)
    for name in settings.keys() & {"out", "resume", "progress", "trust_code"}:
        raise ValueError(f"unknown setting {name!r}: the command's flags cannot be given by --set")
    own_code = trust_code or any(map(names_code, (settings.get("algo"), settings.get("policy"))))
    folder, again = RunFolder(out), f"spider-gym train --out {shlex.quote(str(out))} --resume"
    again += " --trust-code" * own_code
    again += f" --set callback={shlex.quote(str(settings['callback']))}" if "callback" in settings else ""
    with resumable(again, folder.checkpoint), display.progress_display() as progress:
        result = spider_agents.train(out, resume=resume, progress=progress, trust_code=trust_code, **settings)

    if as_json:
        display.print_json(result)
        return
    critic = ", with a privileged critic" * ("critic" in result)
    stopped = f" The callback stopped it. To go on: {again}" * ("stopped_early" in result)
    print(f"Trained for {result['steps']:,} steps in {result['seconds']:.0f} s{critic}.{stopped}\n")
    if result["evaluation"]:
        display.print_evaluations(
            [result["evaluation"] | {"agent": "trained"}, *result["baselines"].values()]
        )
        print()
    if "pool" in result:
        display.print_evaluations([result["pool"] | {"agent": "trained, on its pool"}])
        print()
    print(f"Model: {folder.policy}\nLearning curve: {folder.curve}")
