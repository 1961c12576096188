"""One game as a language model meets it. It is given views alone, so no text depends on an unseen card."""

from contextlib import suppress
from dataclasses import dataclass

from spider_gym.engine.state import DEAL, JOKER, MAX_UNDOS, UNDO
from spider_gym.game import View, resolve, why_illegal
from spider_gym.rules import Outcome, Rules
from spider_gym.support import Array
from spider_gym.text.moves import Numbering, action_to_words, place_name, words_to_action
from spider_gym.text.prompts import HOW_TO_REPLY, MAX_REFUSALS, rules_text, table_lines
from spider_gym.text.replies import Move, find_move

Messages = list[dict[str, str]]

NO_MOVE = 0  # "pile 0 to pile 0" is never legal, so it stands for a reply that names no action
_ENDINGS = {
    Outcome.WON: "You won.",
    Outcome.TIMEOUT: "You lost on time.",
    Outcome.STUCK: "You lost: no move is legal.",
}


def system_prompt(rules: Rules) -> str:
    return f"{rules_text(rules)}\n{HOW_TO_REPLY}"


@dataclass
class Conversation:
    """Words a game's views and reads its replies. It remembers the last moves, and why one was refused."""

    legal_moves: bool
    unreadable: int = 0
    _last: tuple[int, ...] = ()
    _refusal: str = ""
    _refusals: int = 0  # in a row

    @property
    def lost(self) -> bool:
        return self._refusals >= MAX_REFUSALS

    def observation(self, view: View, mask: Array) -> str:
        lines = list(table_lines(view._position(), view.rules, view.undos, view.foundations))  # noqa: SLF001
        lines += [f"last moves: {', '.join(map(action_to_words, self._last))}"] * bool(self._last)
        lines += [self._refusal] * bool(self._refusal)
        if self.lost:
            lines.append(f"You lost: {MAX_REFUSALS} moves in a row were illegal or unreadable.")
        elif view.outcome:
            lines.append(_ENDINGS[view.outcome])
        elif self.legal_moves:
            lines.append(f"legal moves: {', '.join(map(action_to_words, mask.nonzero()[0].tolist()))}")
        return "\n".join(lines)

    def messages(self, view: View) -> Messages:
        return [
            {"role": "system", "content": system_prompt(view.rules)},
            {"role": "user", "content": self.observation(view, view.action_mask())},
        ]

    def read(self, view: View, reply: str) -> int:
        """Return the action that a reply comes to, and note it as played."""
        if not isinstance(reply, str):
            raise ValueError(f"a reply must be a string, not {type(reply).__name__}")
        try:
            move = find_move(reply)
        except ValueError as error:
            self.unreadable += 1
            return self._refuse(
                NO_MOVE, f'Your reply was unreadable: {error}. Give one, such as "pile 3 to pile 7".'
            )
        try:
            return self.note(view, _action(view, move))
        except ValueError as error:
            return self._refuse(NO_MOVE, f"Your move was illegal: {error}.")

    def note(self, view: View, action: int) -> int:
        """Note an action as played in `view`, and return it."""
        if action not in view.legal_actions():
            cause = f"{action_to_words(action)}, was illegal: {why_illegal(view, action)}"
            return self._refuse(action, f"Your move, {cause}.")
        self._last = (*self._last, action)[-MAX_UNDOS:]
        self._refusal, self._refusals = "", 0
        return action

    def _refuse(self, action: int, refusal: str) -> int:
        self._refusal, self._refusals = refusal, self._refusals + 1
        return action


def _action(view: View, move: Move) -> int:
    """Return the action for a move, legal or not. Raise `ValueError` if the game has no such action."""
    source, target = Numbering().read(move.source), Numbering().read(move.target)
    legal = view.legal_actions()
    if source == "undo":
        return UNDO
    if source == "deal" and target:
        return words_to_action(f"deal {target}")
    if source == "deal":
        packets = [number for number, cards in enumerate(view.packets) if cards]
        if not packets or (view.rules.open_stock and len(packets) > 1):
            raise ValueError("it names no packet" if packets else "all packets have been dealt")
        return DEAL + packets[0]
    if target == "empty pile":
        with suppress(ValueError):
            return words_to_action(f"top {move.cards} of {source} to {target}")
        if all(view.piles):
            raise ValueError("no pile is empty")
        target = place_name(view.piles.index(()))
    refusal = ""
    for action in (action for action in legal if action < DEAL):  # A whole run comes before its parts.
        start, end, count = resolve(view, action)
        if (place_name(start), place_name(end)) == (source, target):
            ranks = [
                card.rank for card in ([view.joker] if start == JOKER else view.piles[start][-count:]) if card
            ]
            if move.cards in (None, count) and (not move.ranks or ranks[0] in move.ranks <= set(ranks)):
                return action
            refusal = refusal or f"it names other cards than {view.describe(action)}"
            if end != JOKER and not view.piles[end] and end != view.piles.index(()):
                refusal += ", and a part of a run goes only to the first empty pile"
    if refusal:
        raise ValueError(refusal)
    return words_to_action(f"{source} to {target}")
