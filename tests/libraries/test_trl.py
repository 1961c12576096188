"""The examples for language models, on a stand-in server and a tiny model. `make trl` runs them."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from threading import Thread

import pytest
from learning import need

import spider_agents
from examples import chat
from spider_gym.wrappers import ToolEnv

need("trl", "openai")
pytestmark = pytest.mark.slow
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")  # TRL reports its use by default.

DEALS = range(1_000_000, 1_000_004)
MOVES = ("deal packet 0", "pile 0 to joker")


class StandIn(BaseHTTPRequestHandler):
    """Answers with the first legal move, until its server has had `working` requests."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.authorization = self.headers["Authorization"]
        move = request["messages"][1]["content"].split("legal moves: ")[1].split(",")[0]
        message = {"role": "assistant", "content": f"<think>Undo?</think>**Move:** {move}."}
        status, body = 200, {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}
        if len(self.server.requests) > self.server.working:
            status, body = self.server.failure
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        server.requests, server.working = [], 1000
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.play = lambda **options: spider_agents.evaluate(
            chat.server("mine", url, **options), deals=DEALS, time_limit=3
        )
        yield server
        server.shutdown()


def test_games_are_played_through_a_server(server):
    played = server.play(request={"temperature": 0.5, "top_k": 3})
    assert [(row.moves, row.illegal_actions) for row in played.rows] == [(3, 0)] * 4
    assert [(each["model"], each["temperature"], each["top_k"]) for each in server.requests] == [
        ("mine", 0.5, 3)
    ] * 12


@pytest.mark.parametrize(
    "failure",
    [
        (500, {}),
        (429, {}),
        (401, {}),
        (200, "<html>"),
        (200, {"choices": [{"finish_reason": "stop", "message": None}]}),
        (200, {"choices": [{"finish_reason": None, "message": {"content": None}}]}),
        (200, {"choices": [{"finish_reason": "content_filter", "message": {"content": "Move"}}]}),
        (200, {"error": {"message": "overloaded"}}),
        (200, {"choices": [{"finish_reason": "error", "message": {"content": ""}}]}),
    ],
)
def test_a_servers_error_is_no_lost_game_and_stored_replies_are_not_paid_for_again(server, failure, tmp_path):
    server.working, server.failure, options = (
        7,
        failure,
        {"concurrency": 1, "replies": str(tmp_path / "a.db")},
    )
    with pytest.raises(ConnectionError, match=r"127\.0\.0\.1") as stop:
        server.play(**options)
    assert [(row.moves, row.illegal_actions) for row in stop.value.finished.rows] == [(3, 0)] * 2
    server.requests, server.working = [], 1000
    assert server.play(**options | {"concurrency": 4}).games == 4
    assert len(server.requests) == 12 - 7
    server.play(**options, request={"temperature": 1})
    assert len(server.requests) == 5 + 12


def test_a_file_that_cannot_keep_replies_is_named_and_left_alone(server, tmp_path):
    (file := tmp_path / "notes.txt").write_text("my notes " * 20)
    with pytest.raises(OSError, match=r"notes\.txt"):
        server.play(replies=str(file))
    assert (file.read_text(), server.requests) == ("my notes " * 20, [])


def test_a_server_gets_only_the_key_that_is_named_for_it(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for OpenAI")
    monkeypatch.setenv("LAB_KEY", "for-the-lab")
    server.play()
    assert server.authorization == "Bearer none"
    server.play(api_key_variable="LAB_KEY")
    assert server.authorization == "Bearer for-the-lab"
    monkeypatch.delenv("LAB_KEY")
    with pytest.raises(ValueError, match="LAB_KEY"):
        server.play(api_key_variable="LAB_KEY")


def test_an_empty_reply_is_the_models_fault(server):
    server.working, server.failure = (
        0,
        (200, {"choices": [{"finish_reason": "length", "message": {"content": None}}]}),
    )
    assert server.play().summary()["unreadable_replies"] == 12


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The folder of a one-layer model with Qwen3's chat template, which has learned nothing."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM
    from trl.chat_template_utils import qwen3_chat_template

    folder, pieces = tmp_path_factory.mktemp("tiny"), ByteLevelBPETokenizer()
    texts = [ToolEnv().reset(deal) for deal in DEALS] + [qwen3_chat_template, ToolEnv.move.__doc__] * 2
    pieces.train_from_iterator(texts, 1000, special_tokens=["<|im_start|>", "<|im_end|>", "<pad>"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer,
        eos_token="<|im_end|>",
        pad_token="<pad>",
        chat_template=qwen3_chat_template,
    )
    # With a token for each whole call, a few updates teach the model to use the tool.
    calls = [json.dumps({"name": "move", "arguments": {"move": move}}) for move in MOVES]
    tokenizer.add_tokens([f"<tool_call>\n{call}\n</tool_call>" for call in calls])
    tokenizer.add_tokens(["<think>\n\n</think>\n\n"])
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "head_dim": 32}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    torch.manual_seed(0)
    Qwen3ForCausalLM(Qwen3Config(vocab_size=len(tokenizer), **sizes, **heads, **ids)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def fine_tuned(model, dataset, out):
    from trl import SFTConfig, SFTTrainer

    config = SFTConfig(
        str(out),
        assistant_only_loss=True,
        max_length=None,
        bf16=False,
        learning_rate=0.02,
        max_steps=100,
        per_device_train_batch_size=1,
    )
    trainer = SFTTrainer(model, config, train_dataset=dataset)
    trainer.train()
    trainer.save_model()
    return str(out)


def test_a_local_model_plays_what_chat_examples_taught_it(tiny, tmp_path):
    from datasets import load_dataset

    teacher = spider_agents.from_chat(lambda messages: "pile 0 to joker")
    file = spider_agents.make_chat_dataset(teacher, tmp_path / "a.jsonl", episodes=60, time_limit=1)
    examples = load_dataset("json", data_files=str(file), split="train", cache_dir=str(tmp_path))
    taught = fine_tuned(tiny, examples, tmp_path / "model")
    before, after = (
        spider_agents.evaluate(chat.local(model, max_new_tokens=30), deals=DEALS[:1], time_limit=1)
        for model in (tiny, taught)
    )
    assert before.rows[0].unreadable_replies == 1
    assert after.record(DEALS[0]).actions == (210,)


def test_a_local_reply_may_fill_the_context_unless_it_is_limited(tiny, monkeypatch):
    network, lengths = chat._loaded(tiny, "cpu")[1], []

    def generate(input_ids, max_new_tokens, **others):
        lengths.append((input_ids.shape[1], max_new_tokens))
        return input_ids

    monkeypatch.setattr(network, "generate", generate)
    for limit in (None, 30):
        spider_agents.evaluate(chat.local(tiny, max_new_tokens=limit), deals=DEALS[:1], time_limit=1)
    assert (sum(lengths[0]), lengths[1][1]) == (network.config.max_position_embeddings, 30)


def test_grpo_plays_each_deal_through_the_tool_and_moves_the_weights(tiny, tmp_path):
    from datasets import Dataset

    from examples import trl_grpo

    def call(move):
        function = {"name": "move", "arguments": {"move": move}}
        return {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"type": "function", "function": function}],
        }

    def game(deal, moves):
        env = ToolEnv(max_episode_steps=2)
        messages = [{"role": "user", "content": env.reset(deal)}, call(moves[0])]
        return {"messages": [*messages, {"role": "tool", "content": env.move(moves[0])}, call(moves[1])]}

    rows = [game(deal, moves) for deal in range(2**40, 2**40 + 10) for moves in product(MOVES, MOVES)]
    model = fine_tuned(tiny, Dataset.from_list(rows), tmp_path / "model")
    trainer = trl_grpo.main(f"--model {model} --out {tmp_path}/grpo --steps 2 --rollouts 8 --moves 2".split())
    games = [each.env.unwrapped.game for each in trainer.environments]
    assert len({game.deal for game in games}) == 1
    assert games[0].deal in list(trainer.train_dataset["deal"])
    assert max(game.time for game in games) == 2
    *updates, _ = trainer.state.log_history
    assert updates[-1]["reward"] == pytest.approx(sum(each.get_reward() for each in trainer.environments) / 8)
    assert any(update["reward_std"] > 0 and update["grad_norm"] > 0 for update in updates)
    assert (tmp_path / "grpo/model.safetensors").read_bytes() != (
        tmp_path / "model/model.safetensors"
    ).read_bytes()
