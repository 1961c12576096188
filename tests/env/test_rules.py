"""A scenario for each line of the rule sheet, and for each reading that the sheet leaves open."""

import pytest
from tables import CLASSIC, FOUR_SUIT, LIGHT, TWO_SUIT, allows, dead_end, endgame, play, run, shown, table

from spider_gym import Event, Game, Outcome, Rules, words_to_action

WAIT = 0  # pile 0 to pile 0 is never legal


class TestLayout:
    def test_piles_and_packets(self):
        game = Game(LIGHT, 0)
        faces = [[card.face_up for card in pile] for pile in game.piles]
        assert faces == [[False] * 5 + [True]] * 4 + [[False] * 4 + [True]] * 6
        assert [[card.seen for card in packet] for packet in game.packets] == [[True] + [False] * 9] * 5

    def test_all_else_starts_empty(self):
        game = Game(LIGHT, 0)
        assert (game.foundations, game.joker, game.score, game.time, game.undos) == ((), None, 0, 0, 0)

    def test_a_closed_stock_shows_no_card(self):
        assert not any(card.seen for packet in Game(CLASSIC, 0).packets for card in packet)


class TestMoves:
    @pytest.mark.parametrize(
        ("card", "onto", "legal"),
        [
            ("9", "10", True),
            ("A", "2", True),
            ("9", "8", False),
            ("9", "9", False),
            ("9", "J", False),
            ("2", "A", False),
            ("K", "A", False),
            ("K", "", True),
            ("5", "", True),
        ],
    )
    def test_a_card_goes_on_one_rank_higher_or_an_empty_pile(self, card, onto, legal):
        assert allows(table(card, onto), "pile 0 to pile 1") == legal

    def test_a_run_moves_whole(self):
        game = table("4 9 8 7", "10")
        play(game, "pile 0 to pile 1")
        assert (shown(game, 0), shown(game, 1)) == ("4", "10 9 8 7")

    def test_only_the_part_that_fits_moves(self):
        game = table("9 8 7", "9")
        play(game, "pile 0 to pile 1")
        assert (shown(game, 0), shown(game, 1)) == ("9", "9 8 7")

    def test_a_run_goes_on_any_suit_but_moves_in_one(self):
        game = table("9H 8S 7S", "10H", "9H", rules=TWO_SUIT)
        assert not allows(game, "pile 0 to pile 1")
        play(game, "pile 0 to pile 2")
        assert shown(game, 2) == "9H 8S 7S"

    def test_a_face_down_card_is_no_part_of_a_run(self):
        assert not allows(table("(9) 8", "10"), "pile 0 to pile 1")

    def test_an_empty_pile_takes_the_whole_run(self):
        game = table("4 9 8 7", "", "")
        play(game, "pile 0 to pile 2")
        assert shown(game, 2) == "9 8 7"

    def test_part_of_a_run_goes_to_the_leftmost_empty_pile(self):
        game = table("", "9 8 7", "")
        assert not allows(game, "top 3 of pile 1 to empty pile")
        play(game, "top 2 of pile 1 to empty pile")
        assert [shown(game, pile) for pile in range(3)] == ["8 7", "9", ""]

    def test_the_longest_part_has_eleven_cards(self):
        game = table(run(13, 2), "")
        play(game, "top 11 of pile 0 to empty pile")
        assert (shown(game, 0), shown(game, 1)) == ("K", run(12, 2))

    def test_a_card_that_comes_to_the_top_is_turned_for_20(self):
        game = table("[3] [5] 9", "10")
        assert play(game, "pile 0 to pile 1").points == 20
        assert shown(game, 0) == "[3] 5"

    def test_an_illegal_action_costs_only_its_second(self):
        game = table("9", "8", score=70)
        before = game.to_text()
        step = game.step(words_to_action("pile 0 to pile 1"))
        assert (step.illegal, step.points, step.events.any(), game.undos) == (True, 0, False, 0)
        assert game.to_text() == before.replace("time: 0", "time: 1")


class TestCompletedRuns:
    def test_a_run_from_king_to_ace_leaves_for_100(self):
        game = table(f"5 {run(13, 4)}", "7 3 2 A")
        assert play(game, "pile 1 to pile 0").points == 100
        assert (shown(game, 0), game.foundations) == ("5", ("S",))

    def test_the_card_under_it_is_turned(self):
        game = table(f"[5] {run(13, 2)}", "7 A")
        assert play(game, "pile 1 to pile 0").points == 120
        assert shown(game, 0) == "5"

    def test_the_joker_completes_a_run(self):
        game = table(f"5 {run(13, 2)}", joker="A")
        assert play(game, "joker to pile 0").events[Event.COMPLETED] == 1

    def test_a_deal_completes_runs(self):
        game = table(f"[5] {run(13, 2)}", run(13, 2), packets={0: "A [A]"})
        assert play(game, "deal packet 0").points == 100 + 20 + 100 + 100
        assert (shown(game, 0), shown(game, 1)) == ("5", "")

    def test_mixed_suits_stay(self):
        game = table(run(13, 2, "S"), "7S AH", rules=TWO_SUIT)
        assert play(game, "pile 1 to pile 0").points == 0
        assert len(game.piles[0]) == 13


class TestDealing:
    def test_the_chosen_packet_goes_face_up_from_pile_0_to_pile_9_for_no_points(self):
        game = table(packets={1: "5", 3: "2 [3] [4] [5] [6] [7] [8] [9] [10] [J]"})
        assert play(game, "deal packet 3").points == 0
        assert [(pile[-1].rank, pile[-1].face_up) for pile in game.piles] == [(r, True) for r in range(2, 12)]

    def test_packets_keep_their_numbers(self):
        game = Game(LIGHT, 0)
        play(game, "deal packet 1")
        assert [allows(game, f"deal packet {k}") for k in range(5)] == [True, False, True, True, True]

    def test_a_closed_stock_deals_in_order(self):
        game = Game(CLASSIC, 0)
        for left in range(5):
            assert [k for k in range(5) if allows(game, f"deal packet {k}")] == [left]
            play(game, f"deal packet {left}")

    def test_an_empty_pile_must_be_filled_first(self):
        game = table("9 8", "", packets={0: "5"})
        assert not allows(game, "deal packet 0")
        play(game, "top 1 of pile 0 to empty pile")
        assert allows(game, "deal packet 0")

    def test_other_moves_do_not_block_a_deal(self):
        game = table("9", "10", packets={0: "5"})
        assert allows(game, "pile 0 to pile 1")
        assert allows(game, "deal packet 0")

    def test_fewer_than_ten_cards_can_never_deal(self):
        game = endgame("K Q J", packets={0: "10 [9] [8] [7] [6] [5] [4] [3] [2] [A]"})
        play(game, "top 1 of pile 0 to empty pile", "top 1 of pile 0 to empty pile")
        assert game.outcome == Outcome.PLAYING
        assert not allows(game, "deal packet 0")


class TestJoker:
    def test_it_takes_one_card_and_is_free_when_that_leaves(self):
        game = table("9 8", "9")
        play(game, "pile 0 to joker")
        assert (shown(game, 0), game.joker.rank) == ("9", 8)
        assert not allows(game, "pile 1 to joker")
        play(game, "joker to pile 1")
        assert (game.joker, game.joker_used) == (None, True)
        assert allows(game, "pile 0 to joker")

    def test_its_card_is_not_wild(self):
        game = table("9", "8", "10", "", joker="8")
        assert [pile for pile in range(10) if allows(game, f"joker to pile {pile}")] == [0, 3]

    def test_it_takes_nothing_from_an_empty_pile(self):
        assert not allows(table(""), "pile 0 to joker")

    def test_rules_may_have_none(self):
        assert not allows(table("9", rules=Rules(jokers=0)), "pile 0 to joker")


class TestEmptyPileBonus:
    @pytest.mark.parametrize("move", ["pile 0 to pile 1", "pile 0 to pile 2", "pile 0 to joker"])
    def test_any_move_that_empties_a_pile_pays_100(self, move):
        assert play(table("9", "10", ""), move).points == 100

    def test_one_move_can_empty_two_piles(self):
        assert play(table(run(13, 2), "A"), "pile 1 to pile 0").events[Event.EMPTIED] == 2

    def test_the_same_pile_pays_again_up_to_1000_in_all(self):
        game = table("9", "")
        paid = [play(game, move).points for move in ["pile 0 to pile 1", "pile 1 to pile 0"] * 6]
        assert paid == [100] * 10 + [0, 0]

    def test_the_cap_can_fall_within_one_move(self):
        assert play(table(run(13, 2), "A", empty_bonuses=9), "pile 1 to pile 0").points == 100 + 100


class TestUndo:
    def test_it_costs_50(self):
        game = table("4 9", "10", score=80)
        assert play(game, "pile 0 to pile 1", "undo").points == -50
        assert (shown(game, 0), game.score) == ("4 9", 30)

    @pytest.mark.parametrize("depth", range(6))
    def test_only_the_last_moves_are_kept_and_an_undo_is_not_one(self, depth):
        game = table("9 8", "9", rules=Rules(undo_depth=depth), score=1000)
        play(game, *["pile 0 to pile 1", "pile 1 to pile 0"] * 4)
        for _ in range(depth):
            play(game, "undo")
        assert not allows(game, "undo")

    def test_it_takes_back_a_completed_run_and_all_the_points_of_its_move(self):
        game = table(f"[5] {run(13, 2)}", "A", score=50)
        assert play(game, "pile 1 to pile 0").points == 220
        assert play(game, "undo").events.tolist() == [-1, -1, -1, 0, 0, 0, 1]
        assert (shown(game, 0), shown(game, 1)) == (f"(5) {run(13, 2)}", "A")
        assert (game.score, game.foundations, game.empty_bonuses) == (0, (), 0)

    @pytest.mark.parametrize(("score", "legal"), [(0, False), (49, False), (50, True)])
    def test_the_score_before_the_move_must_pay_for_it(self, score, legal):
        game = table("9", "10", score=score)
        play(game, "pile 0 to pile 1")
        assert allows(game, "undo") == legal

    @pytest.mark.parametrize("used", ["yes", "no"])
    def test_it_restores_whether_the_joker_was_used(self, used):
        game = table("4 9", score=50, joker_used=used)
        play(game, "pile 0 to joker", "undo")
        assert (game.joker, game.joker_used) == (None, used == "yes")

    def test_an_undone_deal_stays_known_and_the_clock_runs_on(self):
        game = table(packets={2: "5"}, score=50)
        packet = game.packets[2]
        play(game, "deal packet 2", "undo")
        assert game.view().packets[2] == tuple(card._replace(seen=True) for card in packet)
        assert game.time == 2

    def test_a_card_turned_again_pays_again(self):
        game = table("[5] 9", "10", score=50)
        assert play(game, "pile 0 to pile 1", "undo", "pile 0 to pile 1").points == 20

    def test_it_passes_over_illegal_actions(self):
        game = table("4 9", "10", score=50)
        play(game, "pile 0 to pile 1")
        game.step(WAIT)
        play(game, "undo")
        assert shown(game, 0) == "4 9"


class TestEnd:
    def test_a_win_in_100_moves_without_joker_or_undo_scores_5530(self):
        game = endgame(run(13, 2), "A", score=880 + 700 + 1000, empty_bonuses=10, time=99)
        step = play(game, "pile 1 to pile 0")
        assert (step.outcome, game.score, len(game.foundations)) == (Outcome.WON, 5530, 8)
        assert step.events.tolist() == [0, 1, 0, 1, 1, 500, 0]

    @pytest.mark.parametrize(("jokers", "used", "bonus"), [(1, "no", 100), (1, "yes", 0), (0, "no", 100)])
    def test_a_win_pays_250_and_100_more_without_the_joker(self, jokers, used, bonus):
        rules = Rules(jokers=jokers)
        game = endgame(run(13, 2), "A", rules=rules, joker_used=used, empty_bonuses=10, time=598)
        assert play(game, "pile 1 to pile 0").points == 100 + 250 + bonus + 5

    def test_a_win_in_the_last_second_is_a_win(self):
        step = play(endgame(run(13, 2), "A", time=599), "pile 1 to pile 0")
        assert (step.outcome, step.events[Event.SECONDS_LEFT]) == (Outcome.WON, 0)

    def test_illegal_actions_run_the_clock_out(self):
        game = Game(Rules(time_limit=3), 0)
        assert [game.step(WAIT).outcome for _ in range(3)] == [0, 0, Outcome.TIMEOUT]
        assert game.legal_actions() == []

    def test_no_legal_action_is_stuck(self):
        assert play(dead_end(), "pile 0 to pile 1").outcome == Outcome.STUCK

    def test_timeout_comes_before_stuck(self):
        assert play(dead_end(time=1199), "pile 0 to pile 1").outcome == Outcome.TIMEOUT

    @pytest.mark.parametrize(("score", "outcome"), [(49, Outcome.STUCK), (50, Outcome.PLAYING)])
    def test_an_undo_that_can_be_paid_keeps_the_game_going(self, score, outcome):
        game = dead_end(FOUR_SUIT, joker="7C", score=score)
        assert play(game, "pile 0 to pile 1").outcome == outcome

    def test_a_free_joker_keeps_the_game_going(self):
        assert play(dead_end(FOUR_SUIT), "pile 0 to pile 1").outcome == Outcome.PLAYING
