r"""Two factories of language model agents: one for a server with OpenAI's API, and one for a local model.

    spider-gym eval examples.chat:server --set model=NAME --set base_url=http://localhost:8000/v1 --games 20
    spider-gym eval examples.chat:local --set model=HuggingFaceTB/SmolLM2-135M-Instruct --games 1 \
        --set max_new_tokens=48

The first needs `pip install openai`, and the second `pip install torch transformers`.
"""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import Any

import spider_agents

Messages = list[dict[str, str]]
FAILED = ("error", "abort", "content_filter")


def server(
    model: str,
    base_url: str | None = None,
    api_key_variable: str | None = None,
    concurrency: int = 8,
    replies: str | None = None,
    request: dict[str, Any] | None = None,
    legal_moves: bool = True,
) -> spider_agents.Agent:
    """Play through a server, by default OpenAI's.

    The key is read from the environment variable `api_key_variable`, since results list an agent's options.
    Without that name, OPENAI_API_KEY is used, but is never sent to a `base_url`.
    `request` holds further fields of each request, such as `temperature`. The SQLite file `replies` keeps
    every reply, so that the same command goes on after a stop without paying for any move twice.
    """
    import openai

    variable = api_key_variable or (None if base_url else "OPENAI_API_KEY")
    if variable and not os.environ.get(variable):
        raise ValueError(f"the environment variable {variable} holds no key")
    # The client wants a key even for a server that needs none. It retries busy servers by itself.
    client = openai.OpenAI(
        base_url=base_url, api_key=os.environ[variable] if variable else "none", max_retries=5
    )

    def ask(messages: Messages) -> str:
        try:
            completion = client.chat.completions.create(model=model, messages=messages, extra_body=request)
            reason, reply = completion.choices[0].finish_reason, completion.choices[0].message.content or ""
        except (openai.APIError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ConnectionError(f"{client.base_url} sent no chat completion: {error!r}") from error
        # Some servers fail with status 200. A reply that the model ended, or made too long, is its own fault.
        if not isinstance(reply, str) or reason in FAILED or not (reply or reason):
            raise ConnectionError(f"{client.base_url} sent no reply, but {str(completion)[:500]}")
        return reply

    function = stored(ask, replies, [str(client.base_url), model, request])
    return spider_agents.from_chat(function, legal_moves=legal_moves, concurrency=concurrency)


def stored(ask: Callable[[Messages], str], file: str | None, settings: Any) -> Callable[[Messages], str]:
    """Return a function that asks only for the replies that the file lacks under these settings."""
    if file is None:
        return ask

    def run(statement: str, *values: str) -> Any:
        try:
            with closing(sqlite3.connect(file, timeout=60)) as database, database:
                return database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise OSError(f"cannot keep replies in {file}: {error}") from error

    def reply(messages: Messages) -> str:
        request = json.dumps([settings, messages], sort_keys=True)
        if row := run("SELECT reply FROM replies WHERE request = ?", request):
            return row[0]
        run("INSERT OR IGNORE INTO replies VALUES (?, ?)", request, answer := ask(messages))
        return answer

    run("CREATE TABLE IF NOT EXISTS replies (request TEXT PRIMARY KEY, reply TEXT)")
    return reply


def local(
    model: str,
    device: str = "cpu",
    max_new_tokens: int | None = None,
    replies: str | None = None,
    legal_moves: bool = True,
) -> spider_agents.Agent:
    """Play with a model from the Hugging Face Hub or a folder, always taking its most likely token.

    Without `max_new_tokens`, a reply may fill the model's context, so that no reasoning is cut short.
    """
    tokenizer, network = _loaded(model, device)

    def ask(messages: Messages) -> str:
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        length = prompt["input_ids"].shape[1]
        limit = max_new_tokens or network.config.get_text_config().max_position_embeddings - length
        output = network.generate(**prompt.to(device), max_new_tokens=limit, do_sample=False)
        return tokenizer.decode(output[0, length:], skip_special_tokens=True)

    return spider_agents.from_chat(stored(ask, replies, [model, max_new_tokens]), legal_moves=legal_moves)


@cache
def _loaded(model: str, device: str) -> tuple[Any, Any]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    dtype = "float32" if device == "cpu" else "auto"  # Most CPUs are slow in 16 bits.
    network = AutoModelForCausalLM.from_pretrained(model, dtype=dtype)
    return AutoTokenizer.from_pretrained(model), network.to(device)
