"""The env for language models: as text, and as a tool."""

import string
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import gymnasium
from gymnasium.error import CustomSpaceError, ResetNeeded
from gymnasium.spaces import Text
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector.utils import create_shared_memory

from spider_gym.conversation import NO_MOVE, Conversation, system_prompt
from spider_gym.env import SpiderEnv
from spider_gym.support.checks import flag
from spider_gym.text.prompts import rules_text
from spider_gym.text.replies import MAX_REPLY_SIZE


class _Observations(Text):
    def __init__(self) -> None:
        super().__init__(10_000, charset=string.printable)  # room for a list of all actions


@create_shared_memory.register(_Observations)
def _refuse_shared_memory(*arguments: Any, **keywords: Any) -> None:
    """Have `AsyncVectorEnv` ask for `shared_memory=False`. It reads shared text only when it is made."""
    raise CustomSpaceError("Gymnasium does not update text in shared memory")


class TextEnv(gymnasium.Wrapper, RecordConstructorArgs):
    """A wrapper whose observations and actions are text. Rewards and infos are the env's own.

    An observation stands alone, and lists the legal moves unless `legal_moves` is False. An action is a
    model's whole reply. An illegal or unreadable one costs its second, and the next observation says why.
    The tenth in a row runs the clock out, so that losing this way saves no cost for time.
    """

    def __init__(self, env: gymnasium.Env, legal_moves: bool = True) -> None:
        if not isinstance(getattr(env, "unwrapped", None), SpiderEnv):
            raise ValueError(f"TextEnv takes one env, such as gymnasium.make('SpiderLight-v0'), not {env!r}")
        RecordConstructorArgs.__init__(self, legal_moves=flag("legal_moves", legal_moves))
        gymnasium.Wrapper.__init__(self, env)
        self.observation_space = _Observations()
        self.action_space = Text(MAX_REPLY_SIZE, min_length=0, charset=string.printable)
        self._spider: Any = env.unwrapped
        self._conversation, self._started, self._playing = Conversation(legal_moves), False, False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_conversation": asdict(self._conversation), "_observation_space": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _conversation=Conversation(**state["_conversation"]))
        self.observation_space = _Observations()

    @property
    def system_prompt(self) -> str:
        """Return the rules and how to reply. After `configure`, the rules change at the next reset."""
        spider = self._spider
        return system_prompt(spider.game.rules if self._started else spider._rules_and_prune[0])  # noqa: SLF001

    @property
    def unreadable_replies(self) -> int:
        """Return how many of this game's illegal steps were replies with no single move."""
        return self._conversation.unreadable

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[str, dict[str, Any]]:
        info = self.env.reset(seed=seed, options=options)[1]
        self._conversation = Conversation(self._conversation.legal_moves)
        self._started = self._playing = True
        return self._observation(info), info

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise ResetNeeded("no game is in progress: call reset() to start one")
        played = self._conversation.read(self._spider.game.view(), action)
        if self._conversation.lost:
            (reward, info), terminated, truncated = _run_out(self.env), True, False
        else:
            _, given, terminated, truncated, info = self.env.step(played)
            reward = float(given)
        self._playing = not (terminated or truncated)
        return self._observation(info), reward, terminated, truncated, info

    def _observation(self, info: dict[str, Any]) -> str:
        return self._conversation.observation(self._spider.game.view(), info["action_mask"])


def _run_out(env: gymnasium.Env) -> tuple[float, dict[str, Any]]:
    """Make no move until the episode ends. Return the sum of the rewards, and the last info."""
    total = 0.0
    while True:
        _, reward, terminated, truncated, info = env.step(NO_MOVE)
        total += float(reward)
        if terminated or truncated:
            return total, info


class ToolEnv:
    """The class that TRL's `environment_factory` takes. The model plays by calling the tool `move`.

    The arguments are those of `gymnasium.make` and `TextEnv`: bind them with `functools.partial`.
    """

    def __init__(self, env: str = "SpiderLight-v0", *, legal_moves: bool = True, **keywords: Any) -> None:
        self.env, self._return = TextEnv(gymnasium.make(env, **keywords), legal_moves), 0.0

    def reset(self, deal: int | None = None, **row: Any) -> str:
        """Start the game of a dataset's row, and return the rules and the table.

        Give each row a `deal`, so that the rollouts that GRPO compares meet the same cards.
        """
        observation, _ = self.env.reset(options=None if deal is None else {"deal": deal})
        self._return, rules = 0.0, rules_text(self.env._spider.game.rules)  # noqa: SLF001
        limit = self.env.spec and self.env.spec.max_episode_steps
        until = f"It is cut off after {limit} moves." if limit else "Go on until it has ended."
        return f"{rules}\nPlay the game by calling the tool move. {until}\n\n{observation}"

    def move(self, move: str) -> str:
        """Play one move of Spider.

        Args:
            move: The move in words, such as "pile 3 to pile 7".

        Returns:
            The table after the move.
        """
        if not self.env._playing:  # noqa: SLF001
            return "The game has ended."
        observation, reward, _, truncated, _ = self.env.step(str(move))
        self._return += reward
        return observation + "\nThe game has ended." * truncated

    def get_reward(self) -> float:
        """Return the sum of the rewards. An unfinished game counts as lost on time."""
        return self._return + (_run_out(deepcopy(self.env.env))[0] if self.env._playing else 0.0)  # noqa: SLF001
