"""PPO against MaskablePPO, and the ways in which a subclass changes a built-in algorithm."""

import inspect
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3.common.logger import Logger
from stand_in_device import DEVICE, StandIn

from spider_agents import (
    A2C,
    BC,
    DQN,
    PPO,
    Algorithm,
    Batch,
    Between,
    SpiderPolicy,
    SpiderVecEnv,
    make_dataset,
    train,
)
from spider_agents.algorithms import make_settings
from spider_agents.benchmarking.plan import make_plan
from spider_agents.training.learner import Learner
from spider_agents.training.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("toys")

TINY = {"num_envs": 4, "rollout_steps": 8, "width": 8, "time_limit": 12, "steps": 96, "eval_games": 0}
SMALL = TINY | {"batch_size": 16}


class SamePPO(PPO):
    pass


class SameA2C(A2C):
    pass


class SameDQN(DQN):
    pass


class SameBC(BC):
    pass


class Patient(PPO):
    defaults = {"gamma": 0.9, "patience": 3}  # noqa: RUF012


class Declared(PPO):
    @dataclass(frozen=True, kw_only=True)
    class Settings(PPO.Settings):
        gamma: float = 0.8
        patience: Annotated[int, Between(1, 5)] = 3


class Undeclared(PPO):
    class Settings(PPO.Settings):
        patience: int = 3


class Frozen(PPO):
    def loss(self, batch):
        self.log(rows=len(batch), advantage=batch.advantages)
        return 0 * super().loss(batch)


class Marked(PPO):
    """Its rewards are all 1, and it keeps each step's revealed observations."""

    uses = ("unseen cards",)

    def step(self):
        revealed = self.games.revealed()
        step = super().step()
        step.revealed, step.rewards = revealed, torch.ones_like(step.rewards)
        return step

    def loss(self, batch):
        aligned = batch.revealed[:, :192] == batch.observations
        self.log(aligned=aligned, unseen=batch.revealed[:, 192:], returns=batch.returns)
        return super().loss(batch)


class Peeks(Marked):
    uses = ()


class Slips(PPO):
    defaults = {"slip": ""}  # noqa: RUF012

    def step(self):
        step = super().step()
        step.extra = {"number": 1, "row": torch.ones(1)}.get(self.settings.slip, step.rewards)
        step.rewards = step.rewards[:, None] if self.settings.slip == "column" else step.rewards
        return None if self.settings.slip == "no step" else step

    def loss(self, batch):
        loss = super().loss(batch)
        if self.settings.slip == "nan":
            return loss * torch.nan
        return {"vector": loss.repeat(2), "detached": loss.detach(), "nothing": None}[self.settings.slip]


class Misspelt(PPO):
    defaults = {"entropy_wieght": 0.5}  # noqa: RUF012


class Similar(PPO):
    defaults = {"dae_lambda": 0.5, "label": ""}  # noqa: RUF012

    def loss(self, batch):
        self.log(selected=batch.returns[:0], dae_lambda=self.settings.dae_lambda)
        self.log(selected=torch.ones(2))
        return super().loss(batch)


class WithoutSetup(PPO):
    def setup(self):
        pass


def model(run):
    return Path(run, "policy.safetensors").read_bytes()


@pytest.mark.parametrize("stall_is_loss", [False, True])
def test_ppo_makes_the_update_of_maskable_ppo(monkeypatch, stall_is_loss):
    """The games include terminated and truncated ones, and some ratios are clipped."""
    given = {"num_envs": 6, "rollout_steps": 20, "batch_size": 120, "epochs": 4, "width": 16}
    given |= {"stall_limit": 6, "time_limit": 14, "clip_range": 0.02, "stall_is_loss": stall_is_loss}
    learner, steps = Learner(settings := make_settings(given)), []
    games = learner.algorithm.games
    theirs = MaskablePPO(
        SpiderPolicy,
        SpiderVecEnv(num_envs=6),
        learning_rate=settings.learning_rate,
        policy_kwargs={"network": deepcopy(learner.model.network)},
        n_steps=20,
        batch_size=120,
        n_epochs=4,
        ent_coef=settings.entropy_weight,
        vf_coef=settings.value_weight,
        clip_range=settings.clip_range,
    )

    def watched(actions, step=games.step):
        steps.append((games.observations, games.masks, games.starts, actions, step(actions)))
        return steps[-1][-1]

    monkeypatch.setattr(games, "step", watched)
    row = learner.update(0)
    assert any(step.terminated.any() for *_, step in steps)
    assert any(step.truncated.any() for *_, step in steps) != stall_is_loss

    spaces, policy, gamma = (theirs.observation_space, theirs.action_space), theirs.policy, settings.gamma
    buffer = theirs.rollout_buffer = MaskableRolloutBuffer(20, *spaces, "cpu", settings.gae_lambda, gamma, 6)
    with torch.no_grad():
        for observations, masks, starts, actions, step in steps:
            values, log_probs, _ = policy.evaluate_actions(observations, actions, masks)
            final_values = policy.predict_values(step.next_observations).flatten()
            columns = observations, actions, step.rewards + gamma * step.truncated * final_values, starts
            buffer.add(*(each.numpy() for each in columns), values, log_probs, action_masks=masks.numpy())
        buffer.compute_returns_and_advantage(policy.predict_values(games.observations), games.starts.numpy())
    theirs.set_logger(Logger(None, []))
    theirs.train()
    torch.testing.assert_close(
        learner.model.network.state_dict(), policy.network.state_dict(), rtol=0, atol=2e-4
    )
    assert row["clip_fraction"] > 0
    for name in ("policy_gradient_loss", "value_loss", "entropy_loss", "explained_variance", "clip_fraction"):
        assert row[name] == pytest.approx(theirs.logger.name_to_value[f"train/{name}"], abs=5e-3), name


@pytest.mark.parametrize(
    ("subclass", "changes"),
    [(SamePPO, SMALL), (SamePPO, SMALL | {"width": None}), (SameA2C, TINY), (SameDQN, SMALL), (SameBC, {})],
)
def test_an_empty_subclass_trains_to_the_same_bytes(subclass, changes):
    if subclass is SameBC:
        dataset = make_dataset("random", root="datasets", episodes=2, time_limit=12)
        changes = {"dataset": dataset, "batch_size": 4, "steps": 128, "eval_games": 0}
    assert train("base", algo=subclass.__base__, **changes)["algo"] == subclass.__base__.__name__.lower()
    train("subclass", algo=subclass, **changes)
    assert model("base") == model("subclass")


def test_a_subclass_of_bc_gets_a_teacher():
    assert make_plan({"track": "standard", "algos": [SameBC]}).entries[0].needs_teacher


@pytest.mark.parametrize("algo", [Patient, Declared])
def test_a_subclass_adds_settings_and_keeps_the_checks_of_those_that_it_changes(algo):
    assert make_settings({"algo": algo, "patience": 4.0}).patience == 4
    for name, value in {"gamma": 2, "patience": "long", "num_envs": 0}.items():
        with pytest.raises(ValueError, match=f"{name} must be"):
            make_settings({"algo": algo, name: value})


def test_only_the_loss_trains_and_what_it_logs_is_averaged():
    rows = []
    train("one", algo=Frozen, callback=rows.append, **SMALL | {"steps": 1})
    train("three", algo=Frozen, **SMALL)
    assert model("one") == model("three")
    assert (rows[0]["rows"], rows[0]["advantage"]) == pytest.approx((16, 0), abs=1e-6)


def test_what_a_step_adds_or_changes_reaches_the_loss():
    assert train("run", algo=Marked, gamma=0, **SMALL)["uses"] == ["unseen cards"]
    for row in RunFolder("run").read_log():
        assert (row["aligned"], row["returns"]) == pytest.approx((1, 1))
        assert row["unseen"] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algo": Peeks}, "must declare uses"),
        ({"algo": Misspelt}, "entropy_wieght: did you mean entropy_weight"),
        ({"algo": Slips, "slip": "column"}, r"rewards must have shape \[\d+\], not \[\d+, 1\]"),
        ({"algo": Slips, "slip": "no step"}, "does your `step` return it"),
        *(
            ({"algo": Slips, "slip": "nan", "policy": policy}, "check that your loss is finite")
            for policy in ("structured", "relational", "mlp", "spider_agents:Relational")
        ),
        ({"algo": Undeclared}, "decorator @dataclass"),
        *(({"algo": Slips, "slip": slip}, "extra must be a tensor") for slip in ("number", "row")),
        *(({"algo": Slips, "slip": slip}, "a loss must be") for slip in ("vector", "detached", "nothing")),
    ],
)
def test_a_slip_in_a_subclass_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        train("run", **SMALL | changes)


def test_a_setup_that_skips_its_base_is_named():
    with pytest.raises(AttributeError, match=r"super\(\)\.setup"):
        train("run", algo=WithoutSetup, **SMALL)


def test_a_new_setting_may_resemble_another_and_an_empty_tensor_is_not_logged():
    train("run", algo=Similar, **SMALL)
    assert {(row["dae_lambda"], row["selected"]) for row in RunFolder("run").read_log()} == {(0.5, 1)}


@pytest.mark.parametrize(("algo", "changes"), [("ppo", SMALL), ("a2c", TINY), ("dqn", SMALL)])
def test_an_algorithm_learns_from_the_batch_that_step_returns(algo, changes):
    learner, rewards = Learner(make_settings(changes | {"algo": algo})), []
    step, loss = learner.algorithm.step, learner.algorithm.loss
    learner.algorithm.step = lambda: Batch(**vars(old := step()) | {"rewards": old.rewards + 1000})
    learner.algorithm.loss = lambda batch: rewards.append(batch.rewards) or loss(batch)
    learner.update(0)
    assert torch.cat(rewards).min() > 900


def test_another_group_of_parameters_keeps_its_share_of_the_learning_rate():
    learner = Learner(make_settings(SMALL | {"learning_rate": 0.1, "final_learning_rate": 0}))
    optimizer = learner.algorithm.optimizer
    optimizer.add_param_group({"params": [torch.zeros(1, requires_grad=True)], "lr": 0.4})
    learner.update(0.5), learner.update(0.75)
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([0.025, 0.1])


@pytest.mark.parametrize("algo", [PPO, A2C, DQN, BC])
def test_a_built_in_algorithm_shows_its_source(algo):
    assert "def loss(self, batch" in inspect.getsource(algo)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"critic": "privileged", "observation": "compact"},
        {"algo": "dqn"},
        *({"policy": policy} for policy in ("mlp", "relational", "toy_networks:OnFeatures")),
    ],
    ids=str,
)
def test_minibatches_stay_on_the_device_and_teach_what_they_do_on_the_cpu(monkeypatch, changes):
    def trips_and_weights(**more):
        learner, trips = Learner(make_settings(SMALL | changes | more)), []
        with monkeypatch.context() as patch:
            patch.setattr(torch, "from_numpy", lambda array, f=torch.from_numpy: trips.append(1) or f(array))
            learner.update(0)
        return len(trips), np.concatenate(
            [each.numpy(force=True).ravel() for each in learner.network.parameters()]
        )

    many = {"replay_ratio": 2} if "algo" in changes else {"epochs": 2}
    with StandIn():
        (few_trips, _), (trips, there) = (trips_and_weights(device=DEVICE, **more) for more in ({}, many))
    assert trips == few_trips
    np.testing.assert_allclose(there, trips_and_weights(**many)[1], atol=1e-4)


class Unrelated(Algorithm):
    defaults = {"num_envs": 2, "epochs": "all", "clip_range": None, "rollout_steps": 0}  # noqa: RUF012

    def update(self):
        self.games.step(self.games.masks.int().argmax(1))


def test_the_export_for_sb3_takes_the_settings_of_ppo_but_not_their_namesakes():
    train("ours", algo=SamePPO, epochs=3, **SMALL)
    ours = MaskablePPO.load("ours/model.zip")
    assert (ours.n_epochs, ours.n_steps, ours.batch_size) == (3, 8, 16)

    train("other", algo=Unrelated, steps=2, eval_games=0)
    other, fresh = MaskablePPO.load("other/model.zip"), MaskablePPO(SpiderPolicy, SpiderVecEnv(num_envs=2))
    assert (other.n_epochs, other.n_steps) == (fresh.n_epochs, fresh.n_steps)
    assert other.clip_range(1) == fresh.clip_range(1)
