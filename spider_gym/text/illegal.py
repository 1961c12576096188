"""Explanations of why a move is illegal. The engine decides whether it is."""

from spider_gym.cards import run_length
from spider_gym.engine.legal import COUNT, SOURCE, TARGET
from spider_gym.engine.state import DEAL, EMPTY_PILE, JOKER, UNDO
from spider_gym.rules import Rules
from spider_gym.text.moves import place_name
from spider_gym.text.positions import Position


def cause(position: Position, rules: Rules, undos: int, action: int) -> str:
    if action == UNDO:
        return "the score cannot pay for an undo" if undos else "there is no move to take back"
    if action >= DEAL:
        return _why_no_deal(position, action - DEAL)
    source, target = int(SOURCE[action]), int(TARGET[action])
    if JOKER in (source, target) and not rules.jokers:
        return "these rules have no joker"
    if source != JOKER:
        run = position.piles[source][-run_length(position.piles[source]) :]
    else:
        run = (position.joker,) if position.joker else ()
    if not run:
        return f"{'the ' * (source == JOKER)}{place_name(source)} is empty"
    if target == JOKER:
        return "the joker already holds a card"
    if source == target:
        return "a pile cannot go onto itself"
    names = " ".join(card.text(rules.suits > 1) for card in run)
    if target != EMPTY_PILE:
        return f"{names} does not fit on {position.piles[target][-1].text(rules.suits > 1)}"
    if all(position.piles):
        return "no pile is empty"
    whole = "; to move all of it, name the pile that it goes to" * (int(COUNT[action]) == len(run))
    return f"the run on pile {source} is only {names}{whole}"


def _why_no_deal(position: Position, packet: int) -> str:
    if not position.packets[packet]:
        return f"packet {packet} has been dealt"
    if not all(position.piles):
        return f"pile {position.piles.index(())} is empty"
    return "these rules deal the packets in order"
