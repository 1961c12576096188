"""GRPO on TRL: a language model plays Spider by calling a tool.

    python examples/trl_grpo.py --model Qwen/Qwen3-0.6B --out runs/grpo

It needs `pip install trl`, and a model whose chat template has tool calls.
"""

import argparse
import random
from functools import partial
from pathlib import Path

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from spider_gym import RULES, TRAINING_DEALS
from spider_gym.wrappers import ToolEnv


def main(arguments: list[str] | None = None) -> GRPOTrainer:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", required=True, help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--out", required=True, type=Path, help="a new folder for the trained model")
    parser.add_argument("--env", default="SpiderLight-v0", choices=RULES)
    parser.add_argument("--steps", type=int, default=100, help="updates, each on one deal")
    parser.add_argument("--rollouts", type=int, default=8, help="games of each deal")
    parser.add_argument("--moves", type=int, default=16, help="the most moves in a game")
    parser.add_argument(
        "--tokens", type=int, default=12_000, help="the most in a game, with its observations"
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    if args.out.exists():
        parser.error(f"{args.out} already exists")

    # TRL passes a row to `reset`, and appends what that returns to the prompt.
    deals = random.Random(args.seed).sample(TRAINING_DEALS, args.steps)
    rows = [{"prompt": [{"role": "user", "content": ""}], "deal": deal} for deal in deals]
    config = GRPOConfig(
        output_dir=str(args.out),
        max_steps=args.steps,
        num_generations=args.rollouts,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=args.rollouts,
        max_completion_length=args.tokens,
        max_tool_calling_iterations=args.moves,
        chat_template_kwargs={"enable_thinking": False},
        bf16=torch.cuda.is_available(),
        logging_steps=1,
        seed=args.seed,
    )
    trainer = GRPOTrainer(
        args.model,
        args=config,
        train_dataset=Dataset.from_list(rows),
        environment_factory=partial(ToolEnv, args.env, max_episode_steps=args.moves),
    )
    trainer.train()
    trainer.save_model()
    return trainer


if __name__ == "__main__":
    main()
