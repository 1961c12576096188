"""Numbered deals: the documented generator, and an even shuffle."""

import numpy as np
import pytest
from scipy import stats
from tables import FOUR_SUIT, LIGHT, TWO_SUIT

import spider_gym
from spider_gym import Game
from spider_gym.reference import shuffled_deck


@pytest.mark.parametrize("rules", [LIGHT, TWO_SUIT, FOUR_SUIT])
@pytest.mark.parametrize("deal", [0, 1, 999_999, 2**32, 2**53 - 1])
def test_a_deal_is_the_documented_shuffle(rules, deal):
    game = Game(rules, deal)
    deck = [(card.rank, "SHDC"[card.suit]) for card in shuffled_deck(rules.suits, deal)]
    assert [[card[:2] for card in pile] for pile in game.piles] == [deck[p:54:10] for p in range(10)]
    assert [card[:2] for packet in game.packets for card in packet] == deck[54:]
    assert game.deal == deal


@pytest.fixture(scope="module", params=[0, 2**32], ids=["test deals", "training deals"])
def decks(request):
    """Return the cards, 0 to 51, of consecutive deals, with a row for each."""
    games = (Game(FOUR_SUIT, request.param + i) for i in range(5200))
    codes = spider_gym.observe(games, "cards", reveal=True)[:, : spider_gym.layout.CARDS_JOKER]
    return (codes[codes > 0].reshape(-1, 104) - 1) % 52


def test_each_card_is_equally_likely_in_each_place(decks):
    counts = np.array([np.bincount(place, minlength=52) for place in decks.T])
    assert 0.001 < stats.chi2_contingency(counts).pvalue < 0.999


def test_neighbouring_cards_are_unrelated(decks):
    gaps = np.bincount((np.diff(decks) % 52).ravel())
    expected = np.array([1] + [2] * 51) / 103 * gaps.sum()  # a card has one twin, and two of each other card
    assert stats.chisquare(gaps, expected).pvalue > 0.001


def test_neighbouring_deals_are_unrelated(decks):
    assert stats.chisquare(np.bincount((np.diff(decks, axis=0) % 52).ravel())).pvalue > 0.001


def test_a_game_without_a_number_is_a_new_training_deal():
    deals = {Game().deal for _ in range(5)}
    assert len(deals) == 5
    assert min(deals) >= 2**32
