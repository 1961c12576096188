"""The compiled losses, passes and optimiser, against torch and Stable-Baselines3."""

from copy import deepcopy

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3.common.logger import Logger
from torch.nn.functional import smooth_l1_loss

from spider_agents import SpiderPolicy, SpiderVecEnv
from spider_agents.algorithms import make_settings
from spider_agents.algorithms.games import dealer_of
from spider_agents.models.networks import Mlp, Structured
from spider_agents.training.learner import Learner
from spider_agents.training.trainees import trainee_of
from spider_agents.training.trainees.autograd import Trainee
from spider_agents.training.trainees.compiled import CompiledTrainee
from spider_agents.training.trainees.losses import Loss, lessons_of
from spider_gym import layout
from spider_gym.kernels import StepThreads

LOSSES = {"ppo": Loss(1.0, 0.2, 0.05, 0.3), "a2c": Loss(1.0, 0.0, 0.05, 0.3), "dqn": Loss(q_value=1.0)}


def random_legal(masks, rng):
    return (rng.random(masks.shape) * masks).argmax(1)


def tables(size, kind="features"):
    envs = gymnasium.make_vec("SpiderTwoSuit-v0", size, observation=kind, time_limit=41)
    rng, (_, info) = np.random.default_rng(0), envs.reset(seed=0)
    for _ in range(40):
        observations, *_, info = envs.step(random_legal(info["action_mask"], rng))
    return observations, info["action_mask"] != 0


def some_lessons(masks):
    rng = np.random.default_rng(1)
    advantages, targets, logs = rng.normal(size=(3, len(masks)))
    fields = {"advantage": advantages, "target": 2 * targets, "log_prob": 0.3 * logs - np.log(masks.sum(1))}
    return lessons_of(len(masks), random_legal(masks, rng), dice=rng.random(len(masks)), **fields)


def network_of(kind, width):
    torch.manual_seed(0)
    network = kind(width)
    with torch.no_grad():
        for weights in network.parameters():
            weights += 0.05 * torch.randn_like(weights)
    return network


def adam(network):
    return torch.optim.Adam(network.parameters(), 1e-3, eps=1e-3)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize(
    ("width", "size", "kind"), [(2, 1, "features"), (21, 45, "compact"), (64, 300, "features")]
)
def test_the_compiled_network_learns_as_torchs(loss, width, size, kind):
    observations, masks = tables(size, kind)
    rows = np.random.default_rng(0).permutation(size)
    lessons, results = some_lessons(masks[rows]), []
    for make in (Trainee, lambda *given: CompiledTrainee(*given, StepThreads(2))):
        network = network_of(Structured, width)
        trainee = make(network, adam(network))
        for limit in (0.01, 1e3):  # with and without clipping; the second goes on from torch's state
            with trainee.at_work():
                for _ in range(2):
                    verdicts = trainee.descend(
                        observations, masks, rows, lessons, loss._replace(max_gradient_norm=limit)
                    )
        fields = {
            name: verdicts[name] for name in ("action", "random", "log_prob", "q_value", "entropy", "value")
        }
        results.append([fields, network.state_dict(), trainee.optimizer.state_dict()["state"]])
    torch.testing.assert_close(*results, rtol=2e-3, atol=2e-5)


def test_only_the_structured_network_is_compiled():
    kinds = [type(trainee_of(network, None, StepThreads(1))) for network in (Structured(8), Mlp(8))]
    assert kinds == [CompiledTrainee, Trainee]


@pytest.mark.parametrize("kind", [Structured, Mlp])
def test_a_table_may_have_no_legal_action_or_all(kind):
    (observations, masks), network = tables(40), network_of(kind, 16)
    masks[3], masks[5:] = False, True
    trainee = trainee_of(network, None, StepThreads(1))
    with trainee.at_work():
        verdicts = trainee.assess(observations, masks, lessons_of(40))
    expected = network(torch.from_numpy(observations), masks)
    np.testing.assert_allclose(verdicts["value"], expected.values.detach().flatten(), atol=1e-5)
    best = expected.dense(-1e8).detach().numpy()
    np.testing.assert_allclose(best[range(40), verdicts["best"]], best.max(1), atol=1e-5)


def test_actions_are_drawn_by_their_probabilities():
    (observations, masks), network, size = tables(1), network_of(Structured, 16), 2000
    with torch.no_grad():
        network.score.weight *= 30
        expected = network(torch.from_numpy(observations), masks).dense(-torch.inf).softmax(1)[0].numpy()
    assert np.ptp(expected[masks[0]]) > 0.05
    trainee, lessons = (
        trainee_of(network, None, StepThreads(1)),
        lessons_of(size, dice=np.arange(size) / size),
    )
    with trainee.at_work():
        verdicts = trainee.assess(observations.repeat(size, 0), masks.repeat(size, 0), lessons)
    for name, shares in {"action": expected, "random": masks[0] / masks.sum()}.items():
        np.testing.assert_allclose(np.bincount(verdicts[name], minlength=236) / size, shares, atol=1.1 / size)
    np.testing.assert_allclose(np.exp(verdicts["log_prob"]), expected[verdicts["action"]], rtol=1e-4)


def test_the_q_loss_is_hubers():
    (observations, masks), ours, theirs = tables(50), network_of(Mlp, 8), network_of(Mlp, 8)
    lessons, loss = some_lessons(masks), Loss(q_value=1.0, max_gradient_norm=1e9)
    Trainee(ours, adam(ours)).descend(observations, masks, np.arange(50), lessons, loss)
    out = theirs(torch.from_numpy(observations), masks)
    chosen = out.actions == torch.tensor(lessons["action"])[out.games]
    smooth_l1_loss(out.q_values()[chosen], torch.tensor(lessons["target"])).backward()
    torch.testing.assert_close(*([each.grad for each in network.parameters()] for network in (ours, theirs)))


def test_ppo_makes_the_update_of_maskable_ppo(monkeypatch):
    """On the same play, with games that end and games that are cut off, and with ratios that are clipped."""
    given = {"num_envs": 6, "rollout_steps": 20, "batch_size": 120, "epochs": 4, "width": 16}
    settings = make_settings(given | {"stall_limit": 6, "time_limit": 14, "clip_range": 0.02})
    learner, steps = Learner(settings), []
    dealer, sb3 = dealer_of(learner.algorithm.games), learner.algorithm.sb3
    theirs = MaskablePPO(
        SpiderPolicy,
        SpiderVecEnv(num_envs=6),
        learning_rate=settings.learning_rate,
        policy_kwargs={"network": deepcopy(learner.model.network)},
        **{name: getattr(sb3, name) for name in ("n_steps", "batch_size", "n_epochs", "ent_coef", "vf_coef")},
        clip_range=settings.clip_range,
    )

    def watched(actions, step=dealer.step):
        before = dealer.observations, dealer.masks, dealer.starts, actions.copy()
        steps.append((*before, step(actions)))
        return steps[-1][-1]

    monkeypatch.setattr(dealer, "step", watched)
    row = learner.improve(0)
    assert all(np.any([getattr(step, name) for *_, step in steps]) for name in ("terminated", "truncated"))

    spaces, policy = (theirs.observation_space, theirs.action_space), theirs.policy
    buffer = theirs.rollout_buffer = MaskableRolloutBuffer(20, *spaces, "cpu", sb3.gae_lambda, sb3.gamma, 6)
    with torch.no_grad():
        for seen, masks, starts, actions, step in steps:
            values, log_probs, _ = policy.evaluate_actions(torch.tensor(seen), torch.tensor(actions), masks)
            left = policy.predict_values(torch.tensor(step.next_observations)).flatten().numpy()
            rewards = step.rewards + sb3.gamma * step.truncated * left
            buffer.add(seen, actions, rewards, starts, values, log_probs, action_masks=masks)
        buffer.compute_returns_and_advantage(
            policy.predict_values(torch.tensor(dealer.observations)), dealer.starts
        )
    theirs.set_logger(Logger(None, []))
    theirs.train()
    torch.testing.assert_close(
        learner.model.network.state_dict(), policy.network.state_dict(), rtol=0, atol=2e-4
    )
    assert row["clip_fraction"] > 0
    for name in ("policy_gradient_loss", "value_loss", "entropy_loss", "explained_variance", "clip_fraction"):
        assert row[name] == pytest.approx(theirs.logger.name_to_value[f"train/{name}"], abs=5e-3), name


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn"])
def test_neither_threads_nor_compact_observations_change_what_is_learned(algo):
    def learned(**changes):
        learner = Learner(make_settings({"algo": algo, "rollout_steps": 4, **changes}))
        learner.improve(0), learner.improve(0.5)
        return [weights.tolist() for weights in learner.model.network.parameters()]

    assert learned(threads=1) == learned(threads=2) == learned(threads=3, observation="compact")


def test_the_mlp_reads_compact_observations_as_features():
    (compact, masks), network = tables(5, "compact"), network_of(Mlp, 8)
    outputs = (network(torch.from_numpy(each), masks) for each in (compact, layout.expand_compact(compact)))
    torch.testing.assert_close(*outputs, rtol=0, atol=0)
