"""The reference game, with what an agent should be told about it worked out card by card."""

from itertools import pairwise

from spider_gym import reference
from spider_gym.reference import POINTS, UNDO, Card, Table

SUITS = "SHDC"


class Onlooker(reference.Game):
    def __init__(self, game):
        """Deal the same number, or copy the cards of a position. The game must have no undo history."""
        super().__init__(reference.Rules(**vars(game.rules)), max(game.deal, 0))
        self.latest = []  # the features of the last five moves that stand
        if game.deal < 0 or game.time:
            self._copy(game)

    def _copy(self, game):
        def copied(cards):
            copies = [Card(card.rank, SUITS.index(card.suit)) for card in cards]
            self.seen.update(copy for copy, card in zip(copies, cards, strict=True) if card.seen)
            return copies

        self.seen, self.score, self.time = set(), game.score, game.time
        self.table = Table(
            piles=[copied(pile) for pile in game.piles],
            face_down=[sum(not card.face_up for card in pile) for pile in game.piles],
            packets={k: copied(packet) for k, packet in enumerate(game.packets) if packet},
            joker=copied([game.joker])[0] if game.joker else None,
            joker_used=game.joker_used,
            empty_bonuses=game.empty_bonuses,
            foundations=[SUITS.index(suit) for suit in game.foundations],
        )

    def watch(self, action):
        """Play an action. Return the events in the engine's order, and whether it was illegal."""
        moves, known = self.legal_moves(), len(self.seen)
        counts = self.step(action)
        if action in moves and action == UNDO:
            self.latest.pop()
        elif action in moves:
            source, target, size = moves[action]
            points = 20 * counts["turned"] + 100 * counts["completed"] + 100 * counts["emptied"]
            features = (source + 1, target + 1, size, points, int(len(self.seen) > known))
            self.latest = [*self.latest[-4:], features]
        return [counts[name] for name in POINTS], action not in moves

    def _as_told(self, card, face_up):
        return card.rank, SUITS[card.suit], face_up, card in self.seen

    def piles(self):
        return tuple(
            tuple(self._as_told(card, i >= down) for i, card in enumerate(pile))
            for pile, down in zip(self.table.piles, self.table.face_down, strict=True)
        )

    def packets(self):
        return tuple(
            tuple(
                self._as_told(card, i == 0 and self.rules.open_stock)
                for i, card in enumerate(self.table.packets.get(k, ()))
            )
            for k in range(5)
        )

    def joker(self):
        return self.table.joker and self._as_told(self.table.joker, True)

    def counters(self):
        return {
            "joker_used": int(self.table.joker_used),
            "completed": len(self.table.foundations),
            "empty_bonuses": self.table.empty_bonuses,
            "undos": len(self.history),
            "score": self.score,
            "time": self.time,
            "time_left": self.rules.time_limit - self.time,
            "suits": self.rules.suits,
            "jokers": self.rules.jokers,
        }

    def _named(self, name, card):
        known = card in self.seen
        return {f"{name}_rank": card.rank if known else 0, f"{name}_suit": card.suit + 1 if known else 0}

    def _pile_features(self, pile, down):
        face_up = pile[down:][::-1]
        runs = _split(face_up, lambda card, under: (under.rank, under.suit) == (card.rank + 1, card.suit))
        chains = _split(face_up, lambda card, under: under.rank == card.rank + 1)
        features = {
            "face_down": down,
            "face_up": len(face_up),
            "runs": len(runs),
            "breaks": len(chains[1:]),
            "chain": len(chains[0]) if chains else 0,
        }
        for n in range(3):
            run = runs[n] if n < len(runs) else []
            features |= self._named(f"run{n}", run[0] if run else None) | {f"run{n}_length": len(run)}
        return features | self._named("remembered", pile[down - 1] if down else None)

    def features(self):
        table, features = self.table, {}
        for p in range(10):
            for name, value in self._pile_features(table.piles[p], table.face_down[p]).items():
                features[f"pile{p}_{name}"] = value
        for k in range(5):
            features[f"packet{k}_left"] = int(k in table.packets)
            features |= self._named(f"packet{k}", table.packets.get(k, [None])[0])
        features["joker_free"] = int(self.rules.jokers and not table.joker)
        names = ("last_source", "last_target", "last_count", "last_points", "last_revealed")
        last = dict(zip(names, self.latest[-1] if self.latest else [0] * 5, strict=True))
        return features | self._named("joker", table.joker) | self.counters() | last

    def revealed(self):
        """Return the values that `reveal` appends to the "features" observation."""
        table, cards = self.table, []
        for pile, down in zip(table.piles, table.face_down, strict=True):
            cards += [*pile[:down][::-1], *[None] * 5][:5]
        for k in range(5):
            cards += table.packets.get(k, [None] * 10)
        return [x for card in cards for x in ((card.rank / 13, (card.suit + 1) / 4) if card else (0, 0))]

    def cards(self, reveal=False):
        def code(rank, suit, face_up, seen):
            return 13 * SUITS.index(suit) + rank + 52 * (not face_up) if seen or reveal else 105

        codes = []
        for rows, width in ((self.piles(), 104), (self.packets(), 10)):
            for row in rows:
                codes += [code(*card) for card in row] + [0] * (width - len(row))
        return [*codes, code(*self.joker()) if self.joker() else 0, *self.counters().values()]


def _split(cards, belongs):
    groups = [cards[:1]] if cards else []
    for card, under in pairwise(cards):
        if belongs(card, under):
            groups[-1].append(under)
        else:
            groups.append([under])
    return groups
