"""The public parts of the algorithms: the distribution, batches, GAE, the envs and the replay buffer."""

import gymnasium
import numpy as np
import pytest
import torch
from stand_in_device import DEVICE, StandIn
from torch.distributions import Categorical, kl_divergence
from trained_policy import ON_FEATURES

import spider_agents
from spider_agents import Batch, MaskedCategorical, ReplayBuffer, gae
from spider_agents.algorithms import make_settings
from spider_agents.models.packing import packed, unpacked
from spider_agents.models.raw_observations import as_features
from spider_agents.training.learner import Learner


def positions(size, kind="features", **keywords):
    envs = gymnasium.make_vec("SpiderTwoSuit-v0", size, observation=kind, **keywords)
    rng, (_, info) = np.random.default_rng(0), envs.reset(seed=0)
    for _ in range(40):
        observations, *_, info = envs.step((rng.random((size, 236)) * info["action_mask"]).argmax(1))
    return torch.tensor(observations), torch.tensor(info["action_mask"] != 0)


def random_logits(seed, size=30):
    return (3 * torch.randn(size, 236, generator=torch.Generator().manual_seed(seed))).requires_grad_()


def test_the_distribution_gives_torchs_numbers_and_gradients():
    masks, results = positions(30)[1], []
    masks[0], masks[1] = True, torch.arange(236) == 235
    actions = random_logits(2).masked_fill(~masks, -1e8).argmax(1)
    for is_ours in (True, False):
        logits = random_logits(0), random_logits(1)
        first, second = (
            MaskedCategorical(each, masks) if is_ours else Categorical(logits=each.masked_fill(~masks, -1e8))
            for each in logits
        )
        divergence = first.kl_divergence(second) if is_ours else kl_divergence(first, second)
        numbers = [first.log_prob(actions), first.entropy(), divergence, first.probs]
        gradients = [
            torch.autograd.grad(each.square().sum(), logits[0], retain_graph=True) for each in numbers
        ]
        results.append([first.mode, numbers, gradients])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_actions_are_drawn_by_their_probabilities_and_never_illegally():
    masks, size = positions(1)[1], 20_000
    policy = MaskedCategorical(random_logits(0, 1).expand(size, -1) / 3, masks.expand(size, -1))
    counts = policy.sample(torch.Generator().manual_seed(0)).bincount(minlength=236)
    torch.testing.assert_close(counts / size, policy.probs[0], rtol=0, atol=0.01)
    assert torch.equal(counts > 0, masks[0])
    for illegal in (0, 11, 220):
        assert policy.log_prob(torch.full((size,), illegal)).isneginf().all()


def test_an_action_with_a_logit_of_minus_infinity_adds_no_entropy():
    policy = MaskedCategorical(torch.tensor([[0.0, 0, -torch.inf]]), torch.ones(1, 3, dtype=torch.bool))
    assert policy.entropy().item() == pytest.approx(np.log(2))


def test_the_distribution_refuses_shapes_that_would_broadcast_and_other_masks():
    logits, masks = random_logits(0), positions(30)[1]
    with pytest.raises(ValueError, match="one shape"):
        MaskedCategorical(logits, masks[:1])
    with pytest.raises(ValueError, match=r"shape \[30\]"):
        MaskedCategorical(logits, masks).log_prob(torch.zeros(30, 1, dtype=torch.int64))
    with pytest.raises(ValueError, match="same masks"):
        MaskedCategorical(logits, masks).kl_divergence(MaskedCategorical(logits, masks.roll(1, 0)))


def test_advantages_stop_at_the_end_of_a_game():
    rewards, values = torch.tensor([[1.0], [2], [4], [8]]), torch.ones(4, 1)
    next_values, dones = torch.tensor([[1.0], [6], [1], [2]]), torch.tensor([[0], [1], [0], [0]])
    advantages = gae(rewards, values, next_values, dones, gamma=0.5, gae_lambda=0.5)
    assert advantages.flatten().tolist() == [0.5 + 4 / 4, 4, 3.5 + 8 / 4, 8]


def test_minibatches_hold_every_row_once_with_all_its_columns():
    batch = Batch.concatenate([Batch(a=torch.arange(5) + at, b=-torch.arange(5) - at) for at in (0, 5)])
    parts = list(batch.minibatches(4, torch.Generator().manual_seed(0)))
    whole = Batch.concatenate(parts)
    assert [*map(len, parts)] == [4, 4, 2]
    assert sorted(whole.a.tolist()) == list(range(10)) != whole.a.tolist()
    assert torch.equal(whole.a, -whole.b)
    assert batch[batch.a > 7].b.tolist() == batch[-2:].b.tolist() == [-8, -9]


@pytest.mark.parametrize("changed", ["observations", "masks"])
@pytest.mark.parametrize("in_place", [False, True])
def test_features_that_a_batch_keeps_are_dropped_when_it_is_changed(changed, in_place):
    with StandIn():
        network = spider_agents.load_model(ON_FEATURES, device=DEVICE)
        observations, masks = (each.to(DEVICE) for each in positions(6))
        batch = Batch(observations=network.with_features(observations, masks), masks=masks)[[4, 1, 1, 2]]
        other = getattr(batch, changed).flip(0)
        getattr(batch, changed).copy_(other) if in_place else setattr(batch, changed, other)
        outputs = network(batch.observations, batch.masks)
        assert all(map(torch.equal, outputs, network(batch.observations.clone(), batch.masks)))


@pytest.mark.parametrize("reveal", [False, True])
def test_compact_observations_are_read_as_features(reveal):
    compact, features = (positions(5, kind, reveal=reveal)[0] for kind in ("compact", "features"))
    assert torch.equal(as_features(compact), features)


@pytest.mark.parametrize("kind", ["features", "compact", "cards"])
def test_packed_observations_and_masks_come_back(kind):
    observations, masks = positions(5, kind, time_limit=100_000 if kind == "cards" else 600)
    assert torch.equal(unpacked("masks", packed("masks", masks), kind), masks)
    restored = unpacked("observations", packed("observations", observations), kind)
    torch.testing.assert_close(restored, observations, rtol=1e-3 * (kind == "features"), atol=0)


def envs_with(**settings):
    return Learner(make_settings({"num_envs": 2, "algo": "a2c", **settings})).algorithm.games


@pytest.mark.parametrize("stall_is_loss", [False, True])
def test_a_stalled_game_is_lost_or_truncated(stall_is_loss):
    games = envs_with(stall_limit=2, stall_is_loss=stall_is_loss)
    step = [games.step([0, 230 + n]) for n in range(2)][-1]
    assert step.terminated.tolist() == [stall_is_loss, False]
    assert step.truncated.tolist() == [not stall_is_loss, False]
    assert games.starts.tolist() == [True, False]


def test_where_stalling_loses_getting_stuck_costs_no_more_and_other_rewards_stay():
    steps = {}
    for stall_is_loss in (False, True):
        games = envs_with(env="SpiderClassic-v0", num_envs=64, stall_limit=0, stall_is_loss=stall_is_loss)
        deals_first = torch.arange(236) + 1
        steps[stall_is_loss] = [games.step((games.masks * deals_first).argmax(1)) for _ in range(20)]
    charged, spared = (torch.cat([step.rewards for step in steps[rule]]) for rule in (False, True))
    stuck = torch.cat([step.terminated for step in steps[True]])
    assert charged[stuck].max() < -10
    assert spared[stuck].min() > -0.02
    assert torch.equal(charged[~stuck], spared[~stuck])


def test_returns_stop_at_the_end_of_an_episode_and_of_the_ring():
    replay = ReplayBuffer(12, spider_agents.load_model(ON_FEATURES), torch.Generator().manual_seed(0))
    for step in range(8):  # The ring keeps steps 2 to 7. Game 0 ends at step 3, and game 1 is cut off at 4.
        seen, masks = torch.tensor([[step], [10.0 + step]]), torch.ones(2, 236, dtype=torch.bool)
        replay.add(
            Batch(
                observations=seen,
                masks=masks,
                starts=torch.tensor([step == 4, step == 5]),
                rewards=seen[:, 0],
                terminated=torch.tensor([step == 3, False]),
                next_observations=seen + 1,
                next_masks=masks,
            )
        )
    batches = list(replay.sample(20, 15, return_steps=3, gamma=0.5))
    assert [*map(len, batches)] == [15] * 20
    batch = Batch.concatenate(batches)
    columns = batch.observations[:, 0], batch.rewards, batch.discounts, batch.next_observations[:, 0]
    drawn = {first: tuple(rest) for first, *rest in torch.stack(columns, 1).tolist()}
    assert sorted(drawn) == [*range(2, 8), *range(12, 18)]
    assert drawn[2] == (2 + 3 / 2, 0, 4)
    assert drawn[4] == (4 + 5 / 2 + 6 / 4, 1 / 8, 7)
    assert drawn[6] == (6 + 7 / 2, 1 / 4, 8)
    assert drawn[13] == (13 + 14 / 2, 1 / 4, 15)
