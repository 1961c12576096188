"""A record as one HTML page that needs no other file."""

import json
import re
from collections import Counter
from collections.abc import Callable
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from spider_gym.cards import Card
from spider_gym.game import View
from spider_gym.record import Record
from spider_gym.render.still import SYMBOLS
from spider_gym.text.records import rule_lines

_CHOICES = 4


class Opinion(NamedTuple):
    """A policy's output for one position."""

    ratings: dict[int, float]  # by action, the best first
    are_probs: bool  # or else Q-values or, without a value, scores of any kind
    value: float | None


class Critic(NamedTuple):
    name: str
    appraise: Callable[[View], Opinion]  # called on a game's positions in order
    begin: Callable[[], None] | None = None  # called before the first position


def replay_page(record: Record, critic: Critic | None = None) -> str:
    """Return a record's HTML page. It is built from views, so it holds only cards that moves show."""
    start = "A position" if isinstance(record.start, str) else f"Deal {record.start}"
    env, *changes = rule_lines(record.rules)
    moves = len(record.actions)
    texts = {
        "title": f"{start}, played by {record.player}" if record.player else start,
        "rules": ", ".join([env.removeprefix("rules: "), *changes]),
        "ending": record.ending,
        "result": f"{record.score:,} points in {moves:,} move{'s' * (moves != 1)}",
        "critic": critic.name if critic else "",
    }
    data = {
        "timeLimit": record.rules.time_limit,
        "joker": bool(record.rules.jokers),
        "ending": record.ending,
        "steps": _steps(record, critic),
    }
    assets = files(__package__) / "assets"
    page = Template((assets / "page.html").read_text("utf-8")).substitute(
        {name: escape(text) for name, text in texts.items()},
        style=(assets / "page.css").read_text("utf-8"),
        script="".join((assets / name).read_text("utf-8") for name in ("table.js", "replay.js")),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False),
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()  # a name may hold what UTF-8 cannot


def _steps(record: Record, critic: Critic | None) -> list[dict[str, Any]]:
    """Return the page's data for each step, which lists only the places that the step changed."""
    steps, runs, illegal = [], list[str](), set(record.illegal)
    before: dict[int, str] = {}
    words = "start"
    if critic and critic.begin:
        critic.begin()
    for number, game in enumerate(record.games()):
        view = game.view()
        # Keep the runs in the order of their completion, which a view does not record.
        kept = Counter(view.foundations)
        for suit in (Counter(runs) - kept).elements():
            del runs[len(runs) - 1 - runs[::-1].index(suit)]
        runs += (kept - Counter(runs)).elements()
        rows = (*view.piles, (view.joker,) if view.joker else (), *view.packets)
        places = dict(enumerate([*(" ".join(map(_code, cards)) for cards in rows), " ".join(runs)]))
        step: dict[str, Any] = {"move": words, "score": view.score, "time": view.time}
        step["places"] = {place: cards for place, cards in places.items() if cards != before.get(place, "")}
        step |= {key: 1 for key, on in (("illegal", number - 1 in illegal), ("used", view.joker_used)) if on}
        action = record.actions[number] if number < len(record.actions) else None
        if critic and not view.outcome:
            step |= _choices(view, critic.appraise(view), action)
        if action is not None:
            words = _words(view, action)
        steps.append(step)
        before = places
    return steps


def _code(card: Card) -> str:
    return card.text() if card.seen else "?"


def _words(view: View, action: int) -> str:
    words = re.sub(r"^(\S+) \S+ (?:\S+ )+(\S+ from)", r"\1…\2", view.describe(action))
    return re.sub("[SHDC]", lambda letter: SYMBOLS[letter[0]], words)


def _choices(view: View, opinion: Opinion, played: int | None) -> dict[str, Any]:
    """Return the best few actions as page data, with the played one among them even if it is worse."""
    shown = list(opinion.ratings)[:_CHOICES]
    if played in opinion.ratings and played not in shown:
        shown[-1] = played
    rows = [
        [_words(view, action), round(opinion.ratings[action], 3), int(action == played)] for action in shown
    ]
    value = {} if opinion.value is None else {"value": round(opinion.value, 3)}
    return {"chances" if opinion.are_probs else "worths": rows, **value}


def framed(page: str, summary: str) -> str:
    """Wrap a page in an iframe for a notebook, so that its styles, ids and keys clash with no others."""
    return (
        f'<iframe srcdoc="{escape(page)}" title="Replay" width="100%" height="760" '
        f'style="border:0;border-radius:12px;max-width:1100px">'
        f"{escape(summary)} Trust this notebook to replay it.</iframe>"
    )
