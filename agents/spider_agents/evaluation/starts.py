"""Games and typed positions that an evaluation starts from, in place of deals."""

from collections.abc import Iterable, Sequence
from typing import Any

from spider_agents.variants import name_of
from spider_gym import Game, Rules
from spider_gym.kernels import GAME, OtherRules, state_of

Start = Game | str | bytes


def listed_starts(starts: Any) -> list[Start]:
    if isinstance(starts, str | bytes) or not isinstance(starts, Iterable):
        raise ValueError(f"starts must be a list of Games or positions, not a {type(starts).__name__}")
    listed = []
    for index, start in enumerate(starts):
        if not isinstance(start, Start):
            raise ValueError(
                f"start {index} must be a Game or a position's text, not {start!r}. Numbers go in deals, "
                "and view.sample() makes a Game of a view"
            )
        listed.append(start.copy() if isinstance(start, Game) else start)  # A generator may play on.
    if not listed:
        raise ValueError("starts is empty")
    return listed


def rules_among(starts: Sequence[Start]) -> Rules | None:
    return next((start.rules for start in starts if isinstance(start, Game)), None)


def games_of(starts: Sequence[Start], rules: Rules) -> tuple[Game, ...]:
    """Return a game for each start. Its index fills a position's `[?]`, so all agents meet the same cards."""
    games = []
    for index, start in enumerate(starts):
        try:
            game = start if isinstance(start, Game) else Game.from_text(start, rules, index)
        except ValueError as error:
            hint = ". Name its id as env" * isinstance(error, OtherRules)
            raise ValueError(f"start {index}: {error}{hint}") from None
        if game.rules != rules:
            raise ValueError(f"start {index} is a game of {name_of(game.rules)}, and not of {name_of(rules)}")
        if game.outcome:
            raise ValueError(f"start {index} is a game that has ended ({game.outcome.name.lower()})")
        games.append(game)
    return tuple(games)


def identity(game: Game) -> tuple[Any, ...]:
    """Return what equal starts share. Their bytes may differ, since observing a game writes to them."""
    return game.to_text(), game.undos, state_of(game).view(GAME)["history"].tolist()


def recordable(start: Game, actions: bytes) -> tuple[int | str, bytes]:
    """Return the start and the actions of the game's record.

    A position has no undo history, so the record begins after the last action that needs the start's.
    """
    if start.deal >= 0 and not start.time:
        return start.deal, actions
    game, text, skipped = start.copy(), start.to_text(), 0
    replay = Game.from_text(text, game.rules, 0)
    for count, action in enumerate(actions, 1):
        illegal = game.step(action).illegal
        if replay.outcome or replay.step(action).illegal != illegal:
            text, skipped = game.to_text(), count
            replay = Game.from_text(text, game.rules, 0)
    return text, actions[skipped:]
