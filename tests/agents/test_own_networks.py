"""Users' networks in every algorithm, models as torch modules, and the trust that a stored name needs."""

import json
import logging
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

import spider_agents
from spider_agents import load_model, save_model, train
from spider_agents.support.own_code import imported
from spider_gym import RULES, VALIDATION_DEALS, Game, Record, SpiderEnv, observe

pytestmark = pytest.mark.usefixtures("toys")

DEALS = VALIDATION_DEALS[:3]
SMALL = {"steps": 192, "eval_games": 0, "time_limit": 30}
PLAYING = {"num_envs": 4, "rollout_steps": 16, "stall_limit": 9}
OWN = {
    "ppo": PLAYING | {"batch_size": 32},
    "a2c": PLAYING,
    "dqn": PLAYING | {"batch_size": 32, "buffer_size": 100, "target_interval": 40},
    "bc": {"batch_size": 4},
}


def small(algo="ppo", **changes):
    if algo == "bc":
        observation = changes.get("observation", "features")
        keywords = {"root": "data", "episodes": 2, "time_limit": 30, "force": True}
        changes["dataset"] = spider_agents.make_dataset("random", observation=observation, **keywords)
    return {"algo": algo, "policy": "toys:Net"} | SMALL | OWN[algo] | changes


def model(run):
    return Path(run, "policy.safetensors").read_bytes()


def tables(kind="features"):
    games = [Game(deal=deal) for deal in DEALS]
    masks = np.array([game.action_mask() for game in games]) != 0
    return torch.tensor(observe(games, kind)), torch.tensor(masks)


@pytest.mark.parametrize(
    ("algo", "changes"),
    [
        *((algo, {"observation": kind}) for algo in OWN for kind in ("features", "cards", "compact")),
        *((algo, {"observation": "cards", "policy": "structured", "width": 8}) for algo in OWN),
        ("a2c", {"observation": "cards", "policy": "mlp", "width": 8}),
        ("ppo", {"critic": "privileged"}),
        *(("a2c", {"critic": "privileged", "observation": kind}) for kind in ("cards", "compact")),
        *((algo, {"observation": "compact", "policy": "structured", "width": 8}) for algo in OWN),
        ("ppo", {"critic": "privileged", "policy": "structured", "width": 8}),
        ("dqn", {"deals": 3, "curriculum": {0: {"suits": 4}, 0.3: {"suits": 2}, 0.6: {}}}),
    ],
    ids=str,
)
def test_a_stopped_run_resumes_exactly_and_its_model_plays(algo, changes):
    settings = small(algo, **changes)
    train("whole", **settings)
    assert train("cut", callback=lambda row: row["steps"] < 128, **settings)["steps"] == 128
    assert model("cut") != model("whole")
    train("cut", resume=True, trust_code=True)
    assert model("cut") == model("whole")
    first, second = (spider_agents.evaluate("cut", deals=DEALS, time_limit=20, trust_code=True) for _ in "12")
    assert [first.record(deal) for deal in DEALS] == [second.record(deal) for deal in DEALS]  # no dropout
    assert first.summary()["illegal_actions"] == 0


def test_threads_add_up_the_gradients_of_indexing_in_one_order():
    settings = small(policy="toys:Indexing", threads=2, num_envs=32, batch_size=256, steps=2048)
    for run in "abc":
        train(run, **settings)
    assert model("a") == model("b") == model("c")


@pytest.mark.parametrize(("before", "meanwhile"), [(0, 1), (1, 1), (2, 2)])
def test_a_run_keeps_a_stricter_mode_of_torch_and_leaves_none_of_its_own(before, meanwhile):
    modes = set()
    torch.set_deterministic_debug_mode(before)
    try:
        train("run", callback=lambda _: modes.add(torch.get_deterministic_debug_mode()), **small(threads=2))
        assert (modes, torch.get_deterministic_debug_mode()) == ({meanwhile}, before)
    finally:
        torch.set_deterministic_debug_mode(0)


def test_batch_norm_learns_in_the_updates_only_and_arguments_reach_the_class(cli):
    flags = "--set policy_kwargs.dropout=0.1 --set width=5 --set num_envs=4 --set batch_size=32"
    cli(f"train --out run --policy toys:Net --steps 128 --eval-games 1 --time-limit 20 {flags}")
    body = load_model("run", trust_code=True).network.body
    assert (body[1].num_batches_tracked, body[1].num_features, body[2].p) == (128 // 32, 5, 0.1)


@pytest.mark.parametrize("changes", [{}, {"critic": "privileged", "observation": "cards"}], ids=str)
def test_sb3_opens_the_archive_and_needs_no_unseen_card(changes):
    train("run", **small(**changes))
    observations, masks = (each.numpy() for each in tables(changes.get("observation", "features")))
    chosen, _ = MaskablePPO.load("run/model.zip").predict(
        observations, action_masks=masks, deterministic=True
    )
    assert chosen.tolist() == load_model("run", trust_code=True)(observations, masks)[0].argmax(1).tolist()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("narrow", r"must return \(scores \[3, 236\], values \[3\]\) .* returned \(\[3, 100\], \[3\]\)"),
        ("column", r"returned \(\[3, 236\], \[3, 1\]\)"),
        ("squeezed", r"for a batch of 1, but returned \(\[1, 236\], \[\]\)"),
        ("alone", r"returned \(\[3, 236\]\)"),
        ("arrays", "a ndarray"),
        ("nan", "NaN or infinity as a legal action's score"),
        ("nan value", "NaN or infinity as a value"),
        ("late nan", "NaN"),
        ("raises", r"fails on 'features' observations, float32\[3, 192\] \(line \d+\): RuntimeError"),
    ],
)
def test_a_networks_fault_is_named_with_its_class(fault, message):
    with pytest.raises(ValueError, match=f"^toys:Broken .*{message}"):
        train("run", **small(policy="toys:Broken", policy_kwargs={"fault": fault}))
    assert Path("run").exists() == (fault == "late nan")


def test_the_scores_of_illegal_actions_are_ignored():
    assert (
        train("run", **small(policy="toys:Broken", policy_kwargs={"fault": "nan if illegal"}))["steps"] == 192
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--policy toys:Nett", "no function or class 'Nett'"),
        ("--policy nowhere:Net", "no module 'nowhere'"),
        ("--policy toys.Net", "module:Class"),
        ("--policy toys:Forgets", "toys:Forgets computes something else when it is built again"),
        ("--policy toys:track", "is no network"),
        ("--policy toys:Broken", "missing a required argument: 'fault'"),
        ("--policy toys:Net --set policy_kwargs.layers=2", "unexpected keyword argument 'layers'"),
        ("--policy toys:Net --set policy_kwargs.dropout=7", "toys:Net cannot be built"),
        ("--policy toys:Net --set policy_kwargs=7", "arguments by name"),
        ("--policy toys:Net --set policy_kwargs.width=4 --set width=4", "given twice"),
        ("--set policy_kwargs.width=4", "a network of your own"),
    ],
)
def test_a_wrong_network_is_refused_before_anything_is_written(cli, flags, message):
    assert message in cli(f"train --out run --steps 1 {flags}", code=2)
    assert not Path("run").exists()


def test_python_takes_the_class_itself_if_it_has_a_name():
    train("class", **small(policy=imported("toys:Net")))
    train("name", **small())
    assert model("class") == model("name")
    with pytest.raises(ValueError, match="top level"):
        train("local", **small(policy=type("Local", (imported("toys:Net"),), {})))


NEED_TRUST = [
    "eval run --games 1 --time-limit 5",
    "eval run/policy.safetensors greedy --games 1 --time-limit 5 --set device=cpu",
    "train --out run --resume",
    "train --out next --init run --steps 1 --eval-games 0 --set num_envs=16",
    "replay game.txt --agent run --out game.html",
    "dataset run --root data --episodes 1 --time-limit 5",
]


@pytest.mark.parametrize("line", NEED_TRUST)
def test_a_stored_network_is_imported_only_if_trusted(cli, line):
    train("run", **small(steps=1))
    Path("game.txt").write_text(Record(None, 7, [230]).to_text())
    del sys.modules["toys"]
    assert "module toys runs its code. If you trust it, pass --trust-code" in cli(line, code=2)
    assert "toys" not in sys.modules
    cli(line, "--trust-code")


def test_nothing_else_imports_a_stored_name(cli):
    train("run", **small(steps=1))
    train("built-in", **small(steps=1, policy="mlp", width=2))
    stored = json.loads(Path("built-in/settings.json").read_text())
    stored["settings"]["algo"] = "toys:Reinforce"
    Path("built-in/settings.json").write_text(json.dumps(stored))
    del sys.modules["toys"]
    for load in (
        lambda: load_model("run"),
        lambda: spider_agents.make("run"),
        lambda: spider_agents.play(agent="run"),
        lambda: train("built-in", resume=True),
        lambda: train("run", resume=True, policy="other:Net"),
        lambda: spider_agents.benchmark("out", algos="ppo", references="run"),
        lambda: spider_agents.benchmark("out", sweep={"algo": "ppo", "init": "run"}, references=[]),
    ):
        with pytest.raises(ValueError, match=r"module toys .*trust_code=True"):
            load()
    assert "toys" not in sys.modules
    assert train("run", resume=True, **small(steps=65))["steps"] == 128  # to name it is to ask for it


def test_a_class_that_has_changed_is_named():
    train("run", **small(steps=1))
    Path("toys.py").write_text(Path("toys.py").read_text().replace("width=8", "width=12"))
    del sys.modules["toys"]
    with pytest.raises(ValueError, match=r"do not fit toys:Net .* size mismatch"):
        load_model("run", trust_code=True)


@pytest.mark.parametrize("env", RULES)
def test_the_pretrained_module_scores_as_the_agent_does_and_illegal_actions_lowest(env):
    module, view = load_model("pretrained", env), Game(RULES[env], DEALS[0]).view()
    mask = torch.tensor(view.action_mask(module.prune) != 0)
    (scores,), (value,) = module(torch.tensor(view.observation(module.observation))[None], mask[None])
    appraisal = spider_agents.make("pretrained").appraise(view)
    assert scores[appraisal.actions].tolist() == pytest.approx(appraisal.scores, abs=1e-5)
    assert value.item() == pytest.approx(appraisal.value, abs=1e-5)
    assert scores[~mask].max() < scores[mask].min()
    assert (module.rules.suits, module.training) == (RULES[env].suits, False)


def test_a_fine_tuned_module_is_saved_played_replayed_and_trained_on(cli):
    module, (observations, masks) = load_model("pretrained"), tables("cards")
    optimizer, before = torch.optim.Adam(module.parameters(), 0.01), module.agent()
    for _ in range(30):  # teach it to use the joker at once
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(observations, masks)[0], torch.full((3,), 212)).backward()
        optimizer.step()
    assert save_model(module, "new/tuned.safetensors") == Path("new/tuned.safetensors")
    view = Game(deal=DEALS[0]).view()
    assert (
        spider_agents.make("new/tuned.safetensors").act(view) == module.agent().act(view) in range(210, 220)
    )
    assert spider_agents.make("pretrained").act(view) == before.act(view) not in range(210, 220)
    cli("eval new/tuned.safetensors --games 1 --time-limit 9 --records games")
    cli("replay games/deal-0.txt --agent new/tuned.safetensors --out game.html")
    train(
        "run", init="new/tuned.safetensors", learning_rate=1e-9, final_learning_rate=0, **SMALL, **OWN["ppo"]
    )
    torch.testing.assert_close(load_model("run").state_dict(), module.state_dict())
    with pytest.raises(ValueError, match="already exists"):
        save_model(load_model("pretrained"), "new/tuned.safetensors")


def test_a_bare_network_is_saved_only_if_it_can_be_loaded_again():
    student = imported("toys:Net")(SpiderEnv(observation="cards").observation_space, width=3)
    student(*tables("cards"))
    with pytest.raises(ValueError, match=r"do not fit toys:Net with policy_kwargs=\{\}"):
        save_model(student, "student.safetensors", observation="cards")
    assert not Path("student.safetensors").exists()
    save_model(student, "student.safetensors", observation="cards", policy_kwargs={"width": 3})
    state = torch.get_rng_state()
    loaded = load_model("student.safetensors", trust_code=True)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(loaded.network(*tables("cards")), student.eval()(*tables("cards")))
    with pytest.raises(ValueError, match="takes a batch"):
        loaded(*(each[0] for each in tables("cards")))


@pytest.mark.parametrize(("observation", "other"), [("features", "cards"), ("cards", "features")])
def test_a_bare_networks_weights_decide_its_observation_unless_one_is_named(observation, other):
    student = imported("toys:Net")(SpiderEnv(observation=observation).observation_space)
    student(*tables(observation))
    with pytest.raises(ValueError, match="do not fit"):
        save_model(student, "student.safetensors", observation=other)
    assert load_model(save_model(student, "student.safetensors"), trust_code=True).observation == observation


def test_a_stored_run_of_a_users_algorithm_and_network_plays_as_it_did_and_goes_on():
    shutil.copytree(Path(__file__).parents[1] / "samples/run-format-3", "run")
    stored = json.loads(Path("run/result.json").read_text())
    played = spider_agents.evaluate("run", games=2, time_limit=30, trust_code=True)
    assert played.mean_score == stored["evaluation"]["mean_score"]
    assert (
        train("run", resume=True, trust_code=True, steps=stored["steps"] + 1)["steps"] == stored["steps"] + 16
    )


class Assorted(torch.nn.Module):
    def __init__(self, observation_space, part):
        super().__init__()
        self.space, self.logger, self.head = observation_space, logging.getLogger(), torch.nn.Linear(8, 237)
        first = torch.nn.Linear(192, 8)
        makers = {
            "compiled": lambda: torch.compile(first, backend="eager"),
            "scripted": lambda: torch.jit.script(first),
            "spectral norm": lambda: torch.nn.utils.parametrizations.spectral_norm(first),
            "attention": lambda: torch.nn.Sequential(
                first,
                torch.nn.Unflatten(1, (2, 4)),
                torch.nn.TransformerEncoderLayer(4, 1, 4, batch_first=True),
            ),
            "LSTM": lambda: torch.nn.LSTM(192, 8, batch_first=True),
        }
        self.body, self.part = makers[part](), part

    def forward(self, observations, masks):
        hidden = self.body(observations[:, None])[0] if self.part == "LSTM" else self.body(observations)
        outputs = self.head(hidden.flatten(1))
        return outputs[:, :236], outputs[:, 236]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("part", ["compiled", "scripted", "spectral norm", "attention", "LSTM"])
def test_a_network_of_torchs_usual_parts_resumes_exactly(toys, part):
    settings = {"policy": Assorted, "policy_kwargs": {"part": part}, "algo": "a2c", "num_envs": 2}
    settings |= {"rollout_steps": 2, "steps": 12, "eval_games": 0}
    spider_agents.train("whole", **settings)
    spider_agents.train("cut", callback=lambda row: False, **settings)
    spider_agents.train("cut", resume=True, **settings)
    assert Path("cut/policy.safetensors").read_bytes() == Path("whole/policy.safetensors").read_bytes()
    assert spider_agents.evaluate("cut", games=1, time_limit=5, trust_code=True).games == 1
