"""Finding the move that a language model's reply settles on.

The reply is only searched, in time linear in its length, and no error quotes it.
"""

import re
import unicodedata
from typing import NamedTuple

from spider_gym.cards import RANK_NAMES
from spider_gym.text.lexer import INVISIBLE
from spider_gym.text.moves import with_piles

MAX_REPLY_SIZE = 500_000  # characters, which is over 100,000 tokens of reasoning

_THINK = r"(?:think|thinking|thought|reasoning)[>\]]"
_FILLER = r"(?:(?:so|ok|okay|thus|therefore|hence|now|no|wait|actually|maybe|i think|i believe|that),? ){0,4}"
_ANSWER = (
    "(?:(?:here is|heres|my|the|final|best|next|chosen|recommended|following) ){0,4}"
    "(?:move|answer|action|choice|decision)"
)
# In this order, these leave plain sentences, one to a line. Every marked answer then starts with "move:".
_REPLACEMENTS = [
    (r"\\boxed ?\{((?:[^{}]|\{[^{}]{0,99}\}){0,99})\}|<answer>|<move>", r"\nmove: \1\n"),
    (r"~~[^~]{1,99}~~", ""),
    (r"\\(?:to|rightarrow)\b|[-=]>|→", " to "),
    (r"(?m)^[ \t]{0,8}(?:[-+*•]|[0-9]{1,2}[.)]) ", "- "),
    (r"```\w{1,20}(?=\s*?\n)|[*`\"'\u2019“”$#{}\[\]]|\\[()\[\]]|\\[a-z]{1,20}(?=\{)|(?m:^>)", ""),
    (r"<[/|]?\w{1,20}\|?>|\.(?![0-9])|[!;\r]|(?<=\?)|,(?= so )", "\n"),
    (r"(?:[^\S\n]|[_~]|\\[,:]?)+", " "),
    (rf"(?m)(?:^ ?(?:- )?|[^\w\s] |\b(?=my |final )){_FILLER}{_ANSWER} ?:", "\nmove: "),
]
_RANK = "10|[2-9]|ace|jack|queen|king|[ajqk]"
_CARD = rf"(?:{_RANK})(?:[shdc♠♥♦♣]| of (?:spade|heart|diamond|club)s)?"
_PLACE = r"(?:the |an )?(pile ?[0-9]{1,9}|joker|empty pile(?: [0-9]{1,9})?)"
_WHICH = (
    r"(?:top (?:([0-9]{1,2}) )?(?:cards? )?|([0-9]{1,2}) cards? )(?:of|from) "
    rf"|((?:{_CARD}[-, ]{{1,2}}){{1,13}})(?:from|on|in) |(?:run )?from "
)
_DEAL = "deal(?: from)?(?: packet)?(?: ?([0-9]{1,9}))?"
_MOVE = rf"(?:undo|{_DEAL}|(?:{_WHICH})?{_PLACE} (?:to|onto|on) {_PLACE})\b"
_CHOICE = (
    rf"{_FILLER}(?:(?:i|ill|id|im|we|well|you|lets|let me) (?:will |would |should |(?:am )?going to )?)?"
    rf"(?:(?:play|choose|pick|select|recommend|do|make|go with):? )?"
    rf"(?:{_ANSWER}(?: is| would be| will be)?:? )?(?:to )?(?:move |play )?"
)
# A sentence that starts by stating a move: the words before it, the move, and the rest.
_STATEMENT = re.compile(
    rf"(?P<before>(?:move: +(?:{_ANSWER}: ?)?)?{_CHOICE})\(?(?:the )?(?P<move>{_MOVE})\)?(?P<rest>.*)"
)
_SECOND_MOVE = re.compile(
    rf"\.|\W*(?:or\b|/|and pile [0-9] to)|\W*(?:(?:and|then|followed by) ){{0,2}}{_CHOICE}{_MOVE}"
)
_REASON = re.compile(
    r"$|,? (?:because|since|as|to|so|rather than|instead of|is (?:the )?best)\b| ?[-(:\u2013\u2014]"
)
_DOUBT = re.compile(
    r"\W*(?:wait|actually|no(?=,|$)|or|correction|edit|sorry|oops|hmm+|scratch that|on second thoughts?"
    rf"|(?:that|this|it) (?:is|would be) (?:a mistake|illegal|wrong)|(?:but|however)\b.*\b{_MOVE})\b"
)


class Move(NamedTuple):
    """A move as a reply words it. Only a position can tell which action it is."""

    source: str  # a place, "deal" or "undo"
    target: str = ""  # a place, or the packet of a deal
    cards: int | None = None  # how many, if it says so
    ranks: frozenset[int] = frozenset()  # of the cards that it names


def find_move(reply: str) -> Move:
    """Return the reply's final answer, or raise `ValueError` if it has none or several."""
    if len(reply) > MAX_REPLY_SIZE:
        raise ValueError(f"it has over {MAX_REPLY_SIZE:,} characters")
    text = re.split(f"[<[]{_THINK}", re.split(f"[<[]/{_THINK}", reply.lower())[-1])[0]
    text = with_piles(unicodedata.normalize("NFKC", INVISIBLE.sub("", text))[:MAX_REPLY_SIZE])
    for pattern, replacement in _REPLACEMENTS:
        text = re.sub(pattern, replacement, text)
    answers, afterwards = _answers(text)
    if not answers:
        raise ValueError("it settles on no move")
    if any(map(_DOUBT.match, afterwards)):
        raise ValueError("it takes its move back")
    moves = set(map(_move, answers))
    # The same move may be given twice, once with its cards.
    detailed = {move for move in moves if move.cards is not None or move.ranks}
    several = any(_SECOND_MOVE.match(each["rest"]) for each in answers)
    if several or len({move[:2] for move in moves}) > 1 or len(detailed) > 1:
        raise ValueError("it gives more than one move")
    return (detailed or moves).pop()


def _answers(text: str) -> tuple[list[re.Match[str]], list[str]]:
    """Return the sentences that give an answer, and the sentences after the last of them.

    Answers begin at the first mark, such as "Move:", or else at the first choice, such as "I play".
    The items of a list count only if nothing else is said.
    """
    mark = text.find("\nmove:")
    lines = [line for line in map(str.strip, text[max(mark, 0) :].split("\n")) if line not in ("", "move:")]
    if all(line.startswith("- ") and _STATEMENT.match(line[2:]) for line in lines):
        lines = [line[2:] for line in lines]
    found = {i: each for i, each in enumerate(map(_STATEMENT.match, lines)) if each and _is_answer(each)}
    first = next((i for i, each in found.items() if mark < 0 and each["before"]), 0)
    return [each for i, each in found.items() if i >= first], lines[max(found, default=0) + 1 :]


def _is_answer(statement: re.Match[str]) -> bool:
    """Tell "undo, because it is stuck" from "undo is a mistake"."""
    before, rest = statement["before"], statement["rest"]
    if _REASON.match(rest) or _SECOND_MOVE.match(rest) or (before and rest.startswith(",")):
        return True
    return before.startswith("move:") and not rest.startswith(("?", " is ", " would "))


def _move(statement: re.Match[str]) -> Move:
    _, words, packet, top, count, cards, *places, _ = statement.groups()
    if not places[0]:
        return Move(words[:4], f"packet {int(packet)}" if packet else "")
    source, target = (re.sub("(?:empty )?pile ?0*(?=[0-9])", "pile ", place) for place in places)
    names = (name if name == "10" else name[0].upper() for name in re.findall(rf"\b({_RANK})", cards or ""))
    number = top or count or ("1" if words.startswith("top") else None)
    return Move(source, target, int(number) if number else None, frozenset(map(RANK_NAMES.index, names)))
