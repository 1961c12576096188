"""Fine-tune a small language model on the games of `search`, and measure it before and after.

Run it with `make language-model`. It works in runs/language-model/, and goes on where it was stopped.
"""

import json
import random
import time
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from sections import table, write_section
from transformers import AutoModelForCausalLM, AutoTokenizer

import spider_agents
from spider_agents.evaluation.statistics import rate_interval, with_interval
from spider_gym import VALIDATION_DEALS, View
from spider_gym.kernels import Conversation, Messages
from spider_gym.support.files import write_json
from spider_gym.wrappers import TextEnv

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUT = Path("runs/language-model")
GAMES, STEPS, BATCH_SIZE, LEARNING_RATE = 200, 200, 8, 2e-4
TRAINED_LAYERS = 15  # the last ones, since a backward pass through all 30 is slow on a CPU
POSITIONS, MAX_REPLY_TOKENS = 300, 48
PLAYED, STALL_LIMIT = 5, 30  # whole games, which are cut off since a move takes a second or more


class Position(NamedTuple):
    view: View
    conversation: Conversation
    teacher: int  # the action that `search` chose


class LanguageModel:
    """The model, with one pass over the system prompt shared by all messages that start with it."""

    def __init__(self) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
        self.model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        self.system = cache(self._system)

    def _tokens(self, messages: Messages, prompt: bool) -> torch.Tensor:
        encoded = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=prompt, return_tensors="pt"
        )
        return encoded["input_ids"]

    @torch.no_grad()
    def _system(self, content: str) -> Any:
        tokens = self._tokens([{"role": "system", "content": content}], False)
        return self.model(tokens, logits_to_keep=1).cache

    def loss(self, messages: Messages) -> torch.Tensor:
        """Return the cross-entropy of the last message, up to the token that ends it."""
        past, tokens = deepcopy(self.system(messages[0]["content"])), self._tokens(messages, False)[:, :-1]
        reply = tokens[0, self._tokens(messages[:-1], True).shape[1] :]
        output = self.model(tokens[:, past.get_seq_length() : -1], cache=past, logits_to_keep=len(reply))
        return torch.nn.functional.cross_entropy(output.logits[0], reply, reduction="sum")

    def __call__(self, messages: Messages) -> str:
        past, tokens = deepcopy(self.system(messages[0]["content"])), self._tokens(messages, True)
        output = self.model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            cache=past,
            max_new_tokens=MAX_REPLY_TOKENS,
            do_sample=False,
        )
        return self.tokenizer.decode(output[0, tokens.shape[1] :], skip_special_tokens=True)


def fine_tune(model: LanguageModel) -> float:
    """Train the model, and return the seconds that took."""
    data, checkpoint = OUT / "search.jsonl", OUT / "checkpoint.pt"
    if not data.exists():
        spider_agents.make_chat_dataset("search", data, episodes=GAMES, jobs=0)
    examples = [json.loads(line)["messages"] for line in data.read_text().splitlines()]
    batches = np.random.default_rng(0).choice(len(examples), (STEPS, BATCH_SIZE), replace=False)
    model.model.requires_grad_(False)
    layers = model.model.model.layers[-TRAINED_LAYERS:].requires_grad_(True)
    optimizer, done, seconds = torch.optim.AdamW(layers.parameters(), weight_decay=0), 0, 0.0
    if checkpoint.exists():
        weights, state, done, seconds = torch.load(checkpoint)
        layers.load_state_dict(weights)
        optimizer.load_state_dict(state)
    started = time.monotonic() - seconds
    for step in range(done, STEPS):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 10, 1 - step / STEPS)
        model.system.cache_clear()
        total = 0.0
        for index in batches[step]:
            loss = model.loss(examples[index]) / BATCH_SIZE
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(layers.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        seconds = time.monotonic() - started
        print(f"step {step + 1} of {STEPS}: loss {total:.2f}, {seconds:.0f} s", flush=True)
        if (step + 1) % 20 == 0 or step + 1 == STEPS:
            torch.save((layers.state_dict(), optimizer.state_dict(), step + 1, seconds), OUT / "draft.pt")
            (OUT / "draft.pt").replace(checkpoint)
    model.system.cache_clear()
    return seconds


def validation_positions() -> list[Position]:
    """Return moves drawn uniformly from the games of `search` on the first validation deals."""
    games, positions = spider_agents.evaluate("search", deals=VALIDATION_DEALS[:100], jobs=0), []
    for row in games.rows:
        record, conversation = games.record(row.deal), Conversation(legal_moves=True)
        for game, action in zip(record.games(), record.actions, strict=False):
            positions.append(Position(game.view(), replace(conversation), action))
            conversation.note(game.view(), action)
    return [positions[i] for i in np.random.default_rng(0).choice(len(positions), POSITIONS, replace=False)]


def measure(reply: Callable[[Messages], str], positions: list[Position]) -> dict[str, Any]:
    """Count the legal replies and the teacher's moves in these positions, and play a few games."""
    counts = Counter[str]()
    for view, before, teacher in positions:
        conversation = replace(before)
        action = conversation.read(view, reply(conversation.messages(view)))
        counts.update(
            unreadable=conversation.unreadable,
            legal=int(action in view.legal_actions()),
            teacher=int(action == teacher),
        )
    env, scores, wins = TextEnv(gymnasium.make("SpiderLight-v0", stall_limit=STALL_LIMIT)), [], 0
    for deal in VALIDATION_DEALS[:PLAYED]:
        (observation, info), ended, stalled = env.reset(options={"deal": deal}), False, False
        while not (ended or stalled):
            messages = [
                {"role": "system", "content": env.system_prompt},
                {"role": "user", "content": observation},
            ]
            observation, _, ended, stalled, info = env.step(reply(messages))
        scores.append(info["score"])
        wins += info["is_success"]
    return {**counts, "wins": wins, "scores": scores}


def listed_moves(messages: Messages) -> list[str]:
    return messages[-1]["content"].rpartition("legal moves: ")[2].split(", ")


def row(player: str, name: str, compute: Callable[[], Any]) -> dict[str, str]:
    """Return a player's results, which are computed only if an earlier run has not stored them."""
    if not (file := OUT / f"{name}.json").exists():
        write_json(file, compute())
    found = json.loads(file.read_text())
    agreed = found["teacher"] / POSITIONS, rate_interval(found["teacher"], POSITIONS)
    return {
        "Player": player,
        "Legal replies": f"{found['legal'] / POSITIONS:.1%}",
        "The teacher's move": with_interval(*agreed, ".1%"),
        f"Scores of {PLAYED} games": ", ".join(f"{score:,}" for score in found["scores"]),
    }


def main() -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    model, positions, rng = LanguageModel(), validation_positions(), random.Random(0)
    rows = [
        row(
            "a random legal move",
            "random",
            lambda: measure(lambda said: rng.choice(listed_moves(said)), positions),
        ),
        row("the first listed move", "first", lambda: measure(lambda said: listed_moves(said)[0], positions)),
        row("the model before", "before", lambda: measure(model, positions)),
    ]
    print(f"Fine-tuning took {fine_tune(model) / 60:.0f} minutes.")
    for part in (model.model, model.tokenizer):
        part.save_pretrained(OUT / "model")
    rows.append(row("the model after", "after", lambda: measure(model, positions)))
    write_section("language model", table(rows))


if __name__ == "__main__":
    main()
