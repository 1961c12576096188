"""`Game`, which knows every card, and `View`, which holds only what its player has seen."""

from collections import Counter
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from spider_gym.cards import SUIT_LETTERS, Card, decode, encode
from spider_gym.engine import calls
from spider_gym.engine.deal import new_pool
from spider_gym.engine.observe import HIGH, KINDS, OBSERVATIONS, REVEALED
from spider_gym.engine.state import ACTIONS, DEAL, DECK, EVENTS, FACE, JOKER, UNSEEN, fields, new_state
from spider_gym.rules import TRAINING_DEALS, Outcome, Rules, action_id, checked, deal_number, packed
from spider_gym.support import Array
from spider_gym.support.checks import one_of
from spider_gym.text import illegal, positions
from spider_gym.text.moves import Numbering, action_to_words, place_name

if TYPE_CHECKING:
    from spider_gym.games import Games

Seed = np.random.Generator | int | None

_OUTCOMES = tuple(Outcome)
_DEPTHS = np.arange(DECK, dtype=np.int8)


def _card_bytes() -> Array:
    state = new_state()
    fields(state)["cards"] = fields(state)["packets"] = 1
    return np.flatnonzero(state)


_CARD_BYTES = _card_bytes()


class Step(NamedTuple):
    """The result of one action."""

    points: int
    events: Array  # indexed by Event
    outcome: Outcome
    illegal: bool


class _Table:
    """The read-only fields of a game or a view."""

    __slots__ = ("_rules", "_state")
    _rules: Rules
    _state: Array

    @classmethod
    def _owning(cls, rules: Rules, state: Array) -> Self:
        """Wrap `state` without a copy. Nothing else may hold it: kernels write to it, even to observe."""
        table = object.__new__(cls)
        table._rules, table._state = rules, state
        return table

    @classmethod
    def _of(cls, rules: Rules, state: Array) -> Self:
        """Wrap a copy of `state`, which pickle may give as a read-only buffer. Pickles name this method."""
        return cls._owning(rules, state.copy())

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def score(self) -> int:
        return int(fields(self._state)["score"])

    @property
    def time(self) -> int:
        """Return the seconds used so far."""
        return int(fields(self._state)["time"])

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES[fields(self._state)["outcome"]]

    @property
    def piles(self) -> tuple[tuple[Card, ...], ...]:
        """Return the ten piles, each from its bottom card to its top one."""
        g = fields(self._state)
        return tuple(
            tuple(decode(code, i >= down) for i, code in enumerate(cards[:height].tolist()))
            for cards, height, down in zip(g["cards"], g["height"].tolist(), g["down"].tolist(), strict=True)
        )

    @property
    def packets(self) -> tuple[tuple[Card, ...], ...]:
        """Return the five packets, each in dealing order. A dealt one is empty."""
        return tuple(
            tuple(decode(code, i == 0 and self._rules.open_stock) for i, code in enumerate(packet) if code)
            for packet in fields(self._state)["packets"].tolist()
        )

    @property
    def joker(self) -> Card | None:
        """Return the card on the joker, or None."""
        code = int(fields(self._state)["joker"])
        return decode(code, True) if code else None

    @property
    def joker_used(self) -> bool:
        return bool(fields(self._state)["joker_used"])

    @property
    def foundations(self) -> tuple[str, ...]:
        """Return the suit of each completed run."""
        counts = fields(self._state)["foundations"]
        return tuple(suit for suit, count in zip(SUIT_LETTERS, counts, strict=True) for _ in range(count))

    @property
    def empty_bonuses(self) -> int:
        return int(fields(self._state)["bonuses"])

    @property
    def undos(self) -> int:
        """Return how many moves are kept for undo, whether or not the score can pay for them."""
        return int(fields(self._state)["undos"])

    def action_mask(self, prune: bool = False) -> Array:
        """Return int8[236], as in `info["action_mask"]`. It is all ones once the game has ended."""
        mask = np.empty(ACTIONS, np.int8)
        calls.mask(self._state, bool(prune), mask)
        return mask

    def legal_actions(self) -> list[int]:
        """Return the ids of the legal actions, or an empty list once the game has ended."""
        return [] if self.outcome else self.action_mask().nonzero()[0].tolist()

    def describe(self, action: int) -> str:
        """Return an action in words, naming the cards that it would move."""
        action = action_id(action)
        if action >= DEAL or action not in self.legal_actions():
            return action_to_words(action)
        source, target, count = calls.resolve(self._state, action)
        cards = [self.joker] if source == JOKER else self.piles[source][-count:]
        names = " ".join(card.text(self._rules.suits > 1) for card in cards if card)
        return f"{names} from {place_name(source)} to {place_name(target)}"

    def key(self) -> bytes:
        """Return bytes that identify which cards lie where, whatever the score, clock and history."""
        g = fields(self._state)
        cards = (g["cards"] & FACE)[g["height"][:, None] > _DEPTHS]
        parts = (g["height"], g["down"], g["joker"], g["stock"], g["packets"] & FACE, cards)
        return b"".join(part.tobytes() for part in parts)

    def to_text(self) -> str:
        """Return the position as text. A view writes its unseen cards as `[?]`."""
        return positions.write(self._position(), self._rules)

    def _position(self) -> positions.Position:
        return positions.Position(*(getattr(self, name) for name in positions.Position._fields))

    def _observe(self, kind: str, reveal: bool) -> Array:
        number = observation_number(kind, reveal)
        out = np.empty_like(HIGH[number])
        calls.observation(self._state, number, out)
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._of, (self._rules, self._state.copy())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.outcome.name.lower()}, score {self.score}, time {self.time}>"


class View(_Table):
    """What the player knew at one moment, with no unseen card or deal number. `Game.view` makes one."""

    __slots__ = ()

    def observation(self, kind: str = "features") -> Array:
        return self._observe(kind, False)

    def _repr_html_(self) -> str:
        from spider_gym.render.still import still

        return still(self)

    def sample(self, rng: Seed = None) -> "Game":
        """Return a determinization: a game that agrees with this view, with uniform unseen cards."""
        state = self._state.copy()
        _fill_unknown(state, np.random.default_rng(rng))
        return Game._owning(self._rules, state)

    def samples(self, n: int, rng: Seed = None) -> "Games":
        """Return a batch of `n` independent determinizations, each drawn as `sample` does."""
        from spider_gym.games import samples

        return samples(self, n, rng)

    def outcomes(self, action: int) -> list[tuple[float, "View"]]:
        """Return the probability and view of each result of a legal action, one per card it may show.

        An action that shows several cards, such as a deal, raises `ValueError`. Use `samples` for it.
        """
        action = action_id(action)
        if self.outcome:
            raise RuntimeError(
                f"the game has ended ({self.outcome.name.lower()}), so no action has an outcome"
            )
        if action not in self.legal_actions():
            raise ValueError(f"action {action} is illegal: {why_illegal(self, action)}")
        pool = new_pool()
        unknown = pool[: calls.list_unknown(self._state, pool)].tolist()
        view, place = self._showing(action, self._state.copy())
        if place is None:
            return [(1.0, view)]
        outcomes = []
        for card, copies in Counter(unknown).items():
            state = self._state.copy()
            state[place] |= card
            outcomes.append((copies / len(unknown), self._showing(action, state)[0]))
        return outcomes

    def _showing(self, action: int, state: Array) -> tuple["View", int | None]:
        """Play on `state`, a copy of this view's. Return the next view and the shown card's offset."""
        pool = new_pool()
        calls.list_unknown(state, pool)
        calls.fill_unknown(state, pool)
        calls.step(state, action, np.empty(EVENTS, np.int32))
        shown = _CARD_BYTES[self._state[_CARD_BYTES] & ~state[_CARD_BYTES] & UNSEEN > 0].tolist()
        if len(shown) > 1:
            raise ValueError(
                f"{self.describe(action)} can show {len(shown)} new cards, and outcomes are listed for one "
                "at most: step a batch of view.samples(n) instead"
            )
        calls.conceal(state)
        return View._owning(self._rules, state), next(iter(shown), None)


class Game(_Table):
    """A game of Spider, from a numbered deal (by default a random training deal)."""

    __slots__ = ()

    def __init__(self, rules: Rules | None = None, deal: int | None = None) -> None:
        if deal is None:
            deal = int(np.random.default_rng().integers(TRAINING_DEALS.start, TRAINING_DEALS.stop))
        self._rules, self._state = checked(rules), new_state()
        calls.lay_out(self._state, packed(self._rules), deal_number(deal))

    @classmethod
    def from_text(cls, text: str | bytes, rules: Rules | None = None, rng: Seed = None) -> Self:
        """Read a position, from a string or a file's bytes. `rng` fills in the `[?]` cards."""
        rules = checked(rules)
        return cls._owning(rules, read_position(text, rules, rng).game._state)

    @property
    def deal(self) -> int:
        """Return the deal's number, or -1 for a game that started from a position."""
        return int(fields(self._state)["deal"])

    def step(self, action: int) -> Step:
        """Play an action. An illegal one only costs its second."""
        events = np.empty(EVENTS, np.int32)
        points, outcome, is_illegal = calls.step(self._state, action_id(action), events)
        if outcome < 0:
            raise RuntimeError(f"the game has ended ({self.outcome.name.lower()}): start a new one")
        return Step(points, events, _OUTCOMES[outcome], is_illegal)

    def copy(self) -> "Game":
        """Return a copy, with the undo history."""
        game = object.__new__(Game)
        game._rules, game._state = self._rules, self._state.copy()
        return game

    def view(self) -> View:
        """Return what the player knows now. Give this to agents, and not the game."""
        state = self._state.copy()
        calls.conceal(state)
        return View._owning(self._rules, state)

    def observation(self, kind: str = "features", reveal: bool = False) -> Array:
        """Return an observation. `reveal` adds the unseen cards, which "cards" shows as remembered."""
        return self._observe(kind, bool(reveal))

    def _repr_html_(self) -> str:
        return self.view()._repr_html_()


def observe(games: Iterable[Game | View], kind: str = "features", reveal: bool = False) -> Array:
    """Return the observations of several games or views, stacked as one batch."""
    games = list(games)
    if reveal and not all(isinstance(game, Game) for game in games):
        raise ValueError("reveal=True needs games: a view holds no unseen card")
    return np.stack([game._observe(kind, bool(reveal)) for game in games])


# The rest is not public. Other modules reach a game's bytes through these alone.

state_of: Callable[[Game | View], Array] = attrgetter("_state")


def observation_number(kind: str, reveal: bool) -> int:
    """Return the number by which the kernels and `HIGH` know a kind of observation."""
    return KINDS[one_of("observation", kind, OBSERVATIONS)] + REVEALED * reveal


def game_of(state: Array) -> Game:
    """Return a game that takes ownership of these bytes, without copying them."""
    return Game._owning(Rules(*fields(state)["rules"].item()), state)


def after(view: View, action: int) -> View:
    """Return the view after an action. A card that the action turns or deals comes up blank."""
    state = view._state.copy()
    calls.step(state, action, np.empty(EVENTS, np.int32))
    return View._owning(view.rules, state)


def resolve(table: Game | View, action: int) -> tuple[int, int, int]:
    """Return the source, target and number of cards of a legal action."""
    return calls.resolve(table._state, action)


def why_illegal(table: Game | View, action: int) -> str:
    return illegal.cause(table._position(), table.rules, table.undos, action)


class TypedPosition(NamedTuple):
    game: Game
    numbering: Numbering
    guessed: bool  # the `[?]` could have been filled in another way


def read_position(text: str | bytes, rules: Rules, rng: Seed) -> TypedPosition:
    rng, state = np.random.default_rng(rng), new_state()
    position, numbering, foundations = positions.read(text, rules, rng)
    g = fields(state)
    g["deal"], g["rules"] = -1, packed(rules)[0]
    for number, pile in enumerate(position.piles):
        g["cards"][number, : len(pile)] = [encode(card) for card in pile]
        g["height"][number], g["down"][number] = len(pile), sum(not card.face_up for card in pile)
    for number, packet in enumerate(position.packets):
        if packet:
            g["packets"][number] = [encode(card) for card in packet]
            g["stock"] |= 1 << number
    g["joker"] = encode(position.joker) if position.joker else 0
    g["joker_used"], g["bonuses"] = position.joker_used, position.empty_bonuses
    g["score"], g["time"] = position.score, position.time
    g["runs"], g["foundations"] = len(foundations), [foundations.count(suit) for suit in range(4)]
    filled = _fill_unknown(state, rng)
    calls.derive_fields(state)
    return TypedPosition(Game._owning(rules, state), numbering, len(set(filled.tolist())) > 1)


def _fill_unknown(state: Array, rng: np.random.Generator) -> Array:
    """Deal the unknown cards at random into their places, and return them."""
    pool = new_pool()
    rng.shuffle(unknown := pool[: calls.list_unknown(state, pool)])
    calls.fill_unknown(state, pool)
    return unknown
