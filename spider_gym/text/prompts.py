"""The rules and the table, worded for a language model."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from spider_gym.cards import Card
from spider_gym.engine.state import MAX_BONUSES, POINTS, RUNS
from spider_gym.rules import Rules
from spider_gym.text.positions import Position

MAX_REFUSALS = 10  # in a row
HOW_TO_REPLY = 'End your reply with a single answer, as in "Move: pile 3 to pile 7".'


def rules_text(rules: Rules) -> str:
    turned, completed, emptied, won, no_joker, second, undo = POINTS.tolist()
    suits = {1: "one suit", 2: "the suits S and H", 4: "the suits S, H, D and C"}[rules.suits]
    lines = [
        f"You play Spider solitaire with 104 cards of {suits}. The ranks are K Q J 10 9 8 7 6 5 4 3 2 A.",
        "A pile is listed from its bottom card to its top one. A face-down top card turns by itself.",
        "A run is the face-up cards on top of a pile that are of one suit and fall by one rank each.",
        f"A run from K to A leaves the table, and {RUNS} of those win. The moves are:",
        '"pile 3 to pile 7" puts the part of a run that fits on a card one rank higher, of any suit, '
        "or the whole run on an empty pile.",
        '"top 2 of pile 3 to empty pile" puts less than the whole run on the first empty pile.',
        '"deal packet 0" puts its cards on piles 0 to 9, in order. No pile may be empty. '
        + ("You choose the packet." if rules.open_stock else "The lowest packet goes first."),
        rules.jokers
        * '"pile 3 to joker" stores a top card, if the joker is free. "joker to pile 7" puts it on a card '
        "one rank higher, or on an empty pile.",
        bool(rules.undo_depth)
        * f'"undo" takes back a move and its points, up to {rules.undo_depth} in a row. The score that is '
        f"left must pay {-undo}. A card such as (7) was seen, and lies face down again.",
        f"You score {turned} for a card turned, {completed} for a complete run, and {emptied} for each of "
        f"the first {MAX_BONUSES} piles emptied. A win adds {won + no_joker * (not rules.jokers)}, and "
        f"{second} for each second left{f', and {no_joker} if the joker was not used' * rules.jokers}.",
        f"Each move takes one of your {rules.time_limit} seconds, an illegal one too. You lose when they "
        f"run out, when no move is legal, or after {MAX_REFUSALS} illegal or unreadable moves in a row.",
    ]
    return "\n".join(filter(None, lines))


def table_lines(position: Position, rules: Rules, undos: int, runs: Sequence[str]) -> Iterator[str]:
    def names(cards: Sequence[Card]) -> str:
        groups = ((seen, list(group)) for seen, group in groupby(cards, lambda card: card.seen))
        return " ".join(
            " ".join(card.text(rules.suits > 1) for card in group) if seen else f"[{len(group)} hidden]"
            for seen, group in groups
        )

    yield from (f"pile {number}: {names(pile) or 'empty'}" for number, pile in enumerate(position.piles))
    yield from (f"packet {number}: {names(cards)}" for number, cards in enumerate(position.packets) if cards)
    if rules.jokers:
        free = "free, used before" if position.joker_used else "free"
        yield f"joker: {names([position.joker]) if position.joker else free}"
    kept = f", moves kept for undo {undos}" * bool(rules.undo_depth)
    suits = f" ({' '.join(runs)})" * bool(runs and rules.suits > 1)
    yield (
        f"score {position.score}, seconds left {rules.time_limit - position.time}, complete runs {len(runs)}"
        f"{suits}, piles emptied {position.empty_bonuses}{kept}"
    )
