"""A table as plain HTML, for notebooks."""

from spider_gym.cards import RANK_NAMES, Card
from spider_gym.engine.state import RUNS
from spider_gym.game import View

SYMBOLS = {suit: symbol + "\ufe0e" for suit, symbol in zip("SHDC", "♠♥♦♣", strict=True)}  # text, not emoji
INK = {"S": "#1d232e", "H": "#cf2536", "D": "#d96a00", "C": "#13773f"}


def still(view: View) -> str:
    """Return a view as HTML with inline styles only, which even an untrusted notebook shows."""
    cell = "padding:4px 3px;border:0;vertical-align:top;text-align:center"

    def row(cells: list[str], background: str) -> str:
        tds = "".join(f'<td style="{cell};width:50px">{content}</td>' for content in cells)
        return f'<tr style="background:{background}">{tds}</tr>'

    piles = [_label(str(number)) + _stack(pile) for number, pile in enumerate(view.piles)]
    done = [Card(13, suit, True, True) for suit in view.foundations]
    tray = [_stack(tuple(done[-1:])) + _label(f"{len(done)}/{RUNS} runs"), "", "", "", ""]
    if view.rules.jokers:
        tray[3] = _stack((view.joker,) if view.joker else ()) + _label("joker" + ", used" * view.joker_used)
    tray += [_stack(packet[:1]) + _label(f"packet {number}") for number, packet in enumerate(view.packets)]
    status = [f"score <b>{view.score}</b>", f"time <b>{view.time}</b>/{view.rules.time_limit}"]
    status += [f"undos <b>{view.undos}</b>"] * bool(view.rules.undo_depth)
    status += [f"<b>{view.outcome.name.lower()}</b>"] * bool(view.outcome)
    return (
        '<table style="margin:0;border:0;border-collapse:collapse;border-radius:8px;overflow:hidden;'
        'color:#fdfcf7;font-family:sans-serif;font-size:13px;line-height:18px">'
        '<tr style="background:#0e3526"><td colspan="10" style="padding:6px 10px;border:0;text-align:left">'
        f"{' &emsp; '.join(status)}</td></tr>{row(piles, '#1c6b4b')}{row(tray, '#16573d')}</table>"
    )


def _label(text: str) -> str:
    return f'<div style="color:#a3cdb8;font-size:10px;white-space:nowrap">{text}</div>'


def _stack(cards: tuple[Card, ...]) -> str:
    """Return a pile as HTML. Each card reaches under the next one, which hides its lower corners."""
    if not cards:
        return '<div style="width:48px;height:58px;border:1px solid #43906f;border-radius:5px"></div>'
    divs = []
    for depth, card in enumerate(cards, 1):
        name = RANK_NAMES[card.rank] + SYMBOLS[card.suit] if card.seen else ""
        look = "background:#27477d;border:1px solid #fdfcf7"
        if card.face_up:
            look = f"background:#fdfcf7;color:{INK[card.suit]};border:1px solid #8d968f"
        elif card.seen:
            look, name = "background:#4a6cae;border:1px solid #fdfcf7", f"({name})"
        size = "58px" if depth == len(cards) else f"{25 if card.seen else 12}px;margin-bottom:-8px"
        face = f"<b>{name}</b>"
        if card.face_up and depth == len(cards):
            face += f'<div style="font-size:26px;line-height:34px">{SYMBOLS[card.suit]}</div>'
        divs.append(f'<div style="{look};border-radius:5px;width:48px;height:{size}">{face}</div>')
    return "".join(divs)
