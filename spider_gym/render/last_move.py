"""The step that led to a view. Only this module of the renderers reads the engine's state."""

from typing import NamedTuple

from spider_gym.cards import SUIT_LETTERS, Card
from spider_gym.engine.state import FIRST_PACKET, JOKER, PILES, POINTS, UNDONE, fields
from spider_gym.game import View, state_of
from spider_gym.text.moves import place_name


class LastMove(NamedTuple):
    words: str
    points: int
    arrived: dict[int, int]  # how many cards it left on top of each place


def read_last_move(view: View) -> LastMove:
    g = fields(state_of(view))
    points = int(g["events"] @ POINTS)
    if g["illegal"] or g["events"][UNDONE] or not g["kept"]:
        return LastMove("illegal move" if g["illegal"] else "undo" if g["events"][UNDONE] else "", points, {})
    move = g["history"][g["latest"]]
    source, target, count, completed = (int(move[key]) for key in ("source", "target", "count", "completed"))
    if source >= FIRST_PACKET:
        dealt = {pile: 1 for pile in range(PILES) if not (completed >> pile) & 1}
        return LastMove(f"deal packet {source - FIRST_PACKET}", points, dealt)

    arrived = {target: count}
    if (completed >> target) & 1:  # the cards have left for the foundations
        suit = SUIT_LETTERS[(int(move["completed_suits"]) >> (2 * target)) & 3]
        cards, arrived = [Card(rank, suit, True, True) for rank in range(count, 0, -1)], {}
    else:
        cards = [view.joker] if target == JOKER and view.joker else list(view.piles[target][-count:])
    names = [card.text(view.rules.suits > 1) for card in cards]
    run = " ".join(names) if count <= 3 else f"{names[0]}...{names[-1]}"
    return LastMove(f"{run} from {place_name(source)} to {place_name(target)}", points, arrived)
