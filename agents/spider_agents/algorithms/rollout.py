"""Playing the current policy, and estimating the advantages of its steps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from spider_agents.algorithms.batch import Batch
from spider_agents.algorithms.envs import TrainingEnvs
from spider_agents.models.masked_network import MaskedNetwork


def gae(
    rewards: Tensor, values: Tensor, next_values: Tensor, dones: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """Return the generalised advantage estimates (Schulman et al., 2016). All tensors are [steps, games].

    `next_values` holds the value of the state that each step reached, which is 0 if it terminated its game.
    `dones` is true where a game terminated or was truncated.
    """
    advantages = rewards + gamma * next_values - values
    decay = gamma * gae_lambda * ~dones.bool()
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += decay[t] * advantages[t + 1]
    return advantages


class Rollout:
    """Plays `games` with actions sampled from `network`. Pass the results of `step` to `finish`."""

    def __init__(
        self, network: MaskedNetwork, games: TrainingEnvs, generator: torch.Generator | None = None
    ) -> None:
        self._network, self._games, self._generator = network, games, generator
        self._state = [network.initial_state(len(games))] if network.is_recurrent else []

    @torch.no_grad()
    def step(self) -> Batch:
        """Play one step of every game, and return it.

        It has `observations`, `masks`, `starts`, `actions`, `log_probs` and `values`, all that `games.step`
        returns, and the `states` that a recurrent network was given.
        """
        network, games = self._network, self._games
        if network.training:
            network.eval()  # Dropout and batch norm act as they do in an evaluation.
        observations = network.with_features(games.observations, games.masks)
        step = Batch(observations=observations, masks=games.masks, starts=games.starts)
        policy, step.values, *state = network.policy(step.observations, step.masks, *self._state)
        step.actions = policy.sample(self._generator)
        step.log_probs = policy.log_prob(step.actions)
        vars(step).update(games.step(step.actions)._asdict())

        # A truncated game could have gone on, so its final state still has a value.
        step.final_values = torch.zeros_like(step.values)
        if step.truncated.any():
            final = (each[step.truncated] for each in (step.next_observations, step.next_masks, *state))
            step.final_values[step.truncated] = network(*final)[1]
        if state:  # A new game must not inherit the memory of the last one.
            starts = games.starts.view(-1, *[1] * (state[0].dim() - 1))
            (step.states,) = self._state
            self._state = [network.initial_state(len(games)).where(starts, state[0])]
        return step

    @torch.no_grad()
    def finish(self, steps: Sequence[Batch], gamma: float, gae_lambda: float) -> Batch:
        """Return these latest steps as one batch, with their `advantages` and `returns`.

        Row `t * len(games) + i` is step t of game i. The network is left in training mode.
        """
        batch, games = Batch.concatenate(steps), self._games
        if batch.rewards.dim() != 1:
            raise ValueError(f"rewards must have shape [{len(games)}], not {list(steps[0].rewards.shape)}")
        last_values = self._network(games.observations, games.masks, *self._state)[1]
        self._network.train()

        dones = batch.terminated | batch.truncated
        next_values = batch.final_values.where(dones, torch.cat([batch.values[len(games) :], last_values]))
        columns = batch.rewards, batch.values, next_values, dones
        rewards, values, next_values, dones = (each.view(-1, len(games)) for each in columns)
        batch.advantages = gae(rewards, values, next_values, dones, gamma, gae_lambda).flatten()
        batch.returns = batch.advantages + batch.values
        return batch
