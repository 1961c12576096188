import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import spider_agents
from spider_agents.cli import display, options
from spider_agents.cli.evaluate import BATCH_SIZE_HELP
from spider_agents.evaluation.playing import DEFAULT_BATCH_SIZE
from spider_agents.offline.datasets import DEFAULT_EPISODES

_AGENT = "random, greedy, search, pretrained, a run's folder, or module:factory."
_SUMMARY = ("dataset_id", "total_episodes", "total_steps", "dataset_size", "mean_score", "endings")


@options.with_rules
def dataset(
    agent: Annotated[str, Argument(help=_AGENT)],
    dataset_id: Annotated[
        str | None, Option("--id", help="Its Minari id.", show_default="spider/light/AGENT-v0")
    ] = None,
    chat: Annotated[
        Path | None, Option(metavar="FILE", help="Write chat examples to this JSON Lines file instead.")
    ] = None,
    legal_moves: Annotated[bool, Option(help="List the legal moves in the chat examples.")] = True,
    env: options.ModelsEnv = None,
    episodes: Annotated[int, options.whole(help="Games to play, on training deals.")] = DEFAULT_EPISODES,
    seed: Annotated[int, options.whole(help="Decides the deals, and the agent's own choices.")] = 0,
    root: Annotated[
        Path | None, Option(help="The folder of all datasets.", show_default="where Minari looks")
    ] = None,
    reward: Annotated[str, Option(help="shaped, score or win.")] = "shaped",
    observation: Annotated[str, Option(help="features, compact or cards.")] = "features",
    nodes: options.Nodes = None,
    changes: options.AgentOptions = None,
    batch_size: Annotated[int, options.whole(help=BATCH_SIZE_HELP)] = DEFAULT_BATCH_SIZE,
    jobs: options.Jobs = 1,
    as_json: options.Json = False,
    force: Annotated[bool, Option("--force", help="Replace a dataset of this id, or the file.")] = False,
    trust_code: options.TrustCode = False,
    **rules: Any,
) -> None:
    """Write an agent's games as a Minari dataset with masks, or as chat examples for a language model."""
    if chat and (dataset_id, root, reward, observation) != (None, None, "shaped", "features"):
        raise ValueError("--id, --root, --reward and --observation are for a Minari dataset, not for --chat")
    if not (chat or legal_moves):
        raise ValueError("--no-legal-moves is for --chat")
    with display.progress_display() as progress:
        keywords = dict(
            episodes=episodes,
            seed=seed,
            force=force,
            batch_size=batch_size,
            jobs=jobs,
            options=options.agent_options(options.given(nodes=nodes), changes),
            trust_code=trust_code,
            progress=progress,
            **rules,
        )
        if chat:
            file = spider_agents.make_chat_dataset(agent, chat, env, legal_moves=legal_moves, **keywords)
            if as_json:
                display.print_json({"file": str(file)})
            else:
                print(f"Wrote {file}")
            return
        folder = spider_agents.make_dataset(
            agent, dataset_id, env, root=root, reward=reward, observation=observation, **keywords
        )
    metadata = json.loads((folder / "data/metadata.json").read_bytes())
    if as_json:
        display.print_json({"folder": str(folder), **{name: metadata[name] for name in _SUMMARY}})
        return
    endings = ", ".join(f"{count:,} {ending}" for ending, count in metadata["endings"].items())
    print(f"Wrote {folder}\nEpisodes: {metadata['total_episodes']:,}. Steps: {metadata['total_steps']:,}.")
    print(f"Games: {endings}. Mean score: {metadata['mean_score']:,.0f}.")
    name = str(folder) if root else metadata["dataset_id"]
    print(f"To learn from it: spider-gym train --algo bc --dataset {shlex.quote(name)} --out DIR")
