"""`hint` gives the search agent's advice on a position."""

from dataclasses import dataclass
from typing import Any, Literal

from spider_agents.interactive.positions import read_position
from spider_agents.players.search import SearchAgent
from spider_agents.variants import DEFAULT_ENV, name_of, rules_of
from spider_gym import Game, Outcome, Rules, View
from spider_gym.kernels import DEAL, PACKETS, PILES, UNDO, Numbering, cannot_deal_again

FORMAT = 1

Goal = Literal["new card", "win", "resign", "ended"]

_TAKE_BACK = "If your game can still undo, do that and ask again: a position has no undo history."
_ENDED = {
    Outcome.WON: "The game is won: all eight runs are complete.",
    Outcome.TIMEOUT: "The clock has run out. If your game has a longer one, set it with --time-limit.",
    Outcome.STUCK: f"The game is stuck: no move is legal. {_TAKE_BACK}",
}


@dataclass(frozen=True, repr=False)
class Hint:
    """A hint is the search agent's plan for a position.

    Its words number the piles and packets as the position did. Its action ids always count from 0.

    Attributes:
        actions: The best move, and then the rest of the plan.
        moves: The same actions in words.
        leads_to: "new card" or "win"; "resign" if the search finds no way forward after these moves; or
            "ended" if the game is already over.
        note: The same in a sentence.
        first_pile: The number of the first pile in `moves`. `first_packet` is that of the first packet.
    """

    rules: Rules
    actions: tuple[int, ...]
    moves: tuple[str, ...]
    leads_to: Goal
    note: str
    first_pile: int
    first_packet: int

    def summary(self) -> dict[str, Any]:
        """Return the dict that `spider-gym hint --json` prints."""
        return {
            "format": FORMAT,
            "env": name_of(self.rules),
            "action": self.actions[0] if self.actions else None,
            "move": self.moves[0] if self.moves else None,
            "actions": list(self.actions),
            "moves": list(self.moves),
            "leads_to": self.leads_to,
            "note": self.note,
            "first_pile": self.first_pile,
            "first_packet": self.first_packet,
        }

    def __repr__(self) -> str:
        lines = [f"Best move: {move}" for move in self.moves[:1]]
        lines += [f"     then: {move}" for move in self.moves[1:]]
        lines.append(self.note)
        if self.leads_to != "ended":
            lines.append(
                f"Piles count from {self.first_pile} on the left to {self.first_pile + PILES - 1}, "
                f"and packets from {self.first_packet} to {self.first_packet + PACKETS - 1}."
            )
        return "\n".join(lines)


def hint(
    position: str | bytes | Game | View,
    env: str | Rules | None = None,
    *,
    nodes: int | None = None,
    **rules: Any,
) -> Hint:
    """Return what `search` would play up to the next new card. It reads no unseen card, even a named one.

    `position` is a game, a view, or the text of a position. Text is read under `env` and the keywords that
    change its rules.
    """
    agent, numbering = SearchAgent(nodes), Numbering()
    if not isinstance(position, Game | View):
        position, numbering, _ = read_position(position, rules_of(DEFAULT_ENV if env is None else env, rules))
    elif env is not None or rules:
        raise ValueError("a game or view has its own rules: env and rule changes are for a position's text")
    view = position.view() if isinstance(position, Game) else position
    actions, moves, goal, note = _plan(agent, view)
    words = tuple(map(numbering.write, moves))
    return Hint(view.rules, tuple(actions), words, goal, numbering.write(note), *numbering)


def _plan(agent: SearchAgent, view: View) -> tuple[list[int], list[str], Goal, str]:
    """Return the agent's actions up to the next new card, their words, where they lead, and a note."""
    actions: list[int] = []
    moves: list[str] = []
    if view.outcome:
        return actions, moves, "ended", _ENDED[view.outcome]
    game = view.sample(0)  # Any sample will do, since the plan stops at the first unseen card.
    while (action := agent.act(view)) is not None:
        actions.append(action)
        moves.append(view.describe(action))
        game.step(action)
        before, view = view, game.view()
        if _unseen(view) != _unseen(before):
            return actions, moves, "new card", _what_shows(before, view, action)
    if view.outcome == Outcome.WON:
        return actions, moves, "win", f"That wins, with a score of {view.score:,}."
    return actions, moves, "resign", "After that: " * bool(actions) + _why_no_plan(view)


def _unseen(view: View) -> list[int]:
    """Count the unseen cards in each pile and packet."""
    return [sum(not card.seen for card in cards) for cards in (*view.piles, *view.packets)]


def _what_shows(before: View, after: View, action: int) -> str:
    if DEAL <= action < UNDO:
        return "That shows new cards. Type them in, and ask again."
    piles = [
        f"pile {n}"
        for n, pair in enumerate(zip(_unseen(before), _unseen(after), strict=True))
        if pair[0] > pair[1]
    ]
    return f"That turns a card on {' and on '.join(piles)}. Type it in, and ask again."


def _why_no_plan(view: View) -> str:
    if view.outcome:
        return _ENDED[view.outcome]
    on_table = sum(map(len, view.piles)) + bool(view.joker)
    if cannot_deal_again(sum(map(bool, view.packets)), on_table):
        cause = f"The game is lost: a deal needs a card on every pile, and only {on_table} are left."
    else:
        left = view.rules.time_limit - view.time
        cause = f"Search would resign: it sees no way forward in {left:,} s. More --nodes may find one."
    legal = "".join(f"\n  {view.describe(action)}" for action in view.legal_actions())
    return f"{cause}\n{_TAKE_BACK}\nLegal moves:{legal}"
