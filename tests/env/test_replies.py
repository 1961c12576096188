"""Replies as language models write them."""

import gymnasium
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spider_gym import Game, words_to_action
from spider_gym.text.replies import MAX_REPLY_SIZE
from spider_gym.wrappers import TextEnv

POSITION = """
pile 0: 9 8 7
pile 1: 10
pile 2: A
pile 3: 2
pile 4:
pile 5:
pile 6: K Q J 10 9
pile 7: K Q J
pile 8: 6 5 4 3 2 A
pile 9: 8 7 6 5 4 3
"""
PLAYED, OTHER = "pile 0 to pile 1", "pile 2 to pile 3"


def answer(reply):
    """Return the position after a reply, the line that says why it was refused, and the unreadable count."""
    env = TextEnv(gymnasium.make("SpiderLight-v0"))
    env.reset(options={"position": POSITION})
    observation, *_, info = env.step(reply)
    refusal = next((line for line in observation.splitlines() if line.startswith("Your")), "")
    assert info["illegal"] == bool(refusal)
    assert info["time"] == 1
    assert observation in env.observation_space
    return env.unwrapped.game.to_text(), refusal, env.unreadable_replies


def played(words):
    game = Game.from_text(POSITION)
    assert not game.step(words_to_action(words)).illegal
    return game.to_text(), "", 0


FORMS = [
    "@",
    "  @.\n",
    "Move: @",
    "move:@",
    "Move:\n@",
    "**Move:** @",
    "**Move**: `@`.",
    "### Final answer\n\n**@**",
    "## Move: _@_",
    "> @",
    "- @",
    "1. @",
    '"@"',
    "(@)",
    "[@]",
    "```\n@\n```",
    "```text\n@\n```",
    "Move @!",
    "I will move @.",
    "I'll play @, which frees a pile.",
    "I think the best move is @.",
    "The best move is: @",
    "The answer is **@**.",
    "My move would be @",
    "I am going to play @",
    "Sure! Here's my move: @",
    "Action: @",
    "\ufeffMove:\u200b @",
    "Recommended move: @",
    "I'll go with the following move: @",
    "It fits \u2705 **Move: @**",
    "[THINK]I'll play #. No.[/THINK]Move: @",
    "~~Move: #~~\nMove: @",
    "Move:\n- @",
    "@ is the best move.",
    "I'll play @ rather than #.",
    "@. This frees a card. But no pile is emptied.",
    "Move: @. Wait, is that legal? Yes.\nMove: @",
    "I'll make the move @.",
    "Let me play: @",
    '{"thought": "# is worse", "move": "@"}',
    '{\n  "action": "@"\n}',
    r"\boxed{@}",
    r"$\boxed{\text{@}}$",
    "\\[\n\\boxed{\\textbf{@}}\n\\]",
    r"So the answer is \(\boxed{@}\), and not #.",
    r"\boxed{Move: @}",
    "<answer>@</answer>",
    "<answer>\n@\n</answer>",
    "<answer>Move: @</answer> I rejected #.",
    "Move: @\n\\boxed{@}",
    "Move: @ (better than #)",
    "Move: @ because # gains nothing",
    "Move: @\n\nAfter that I could play #.",
    "Move: @\nThen I will play #.",
    "Last move: #\nMove: @",
    "Possible move: #\nBest move: @",
    "<think>Move: #? No. \\boxed{#}</think>\n@",
    "Maybe #.</think>\n\nMove: @",
    "<thinking>\n#\n</thinking>@",
    "I could play #, but that gains little.\n\n@",
    "# is tempting. Should I play #? No. So I play @.",
    "I choose @. I will not play #.",
    "Options:\n1. #\n2. @\n\nI choose @.",
    "Options:\n* #\n* @\n\n@",
    "The legal moves are:\n#\n@\nMove: @",
    "# looks good, but it blocks, so Move: @",
    "Thinking about # first\r\nMove: @\r\n",
    "Move: @<|im_end|>",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_move_is_read_in_each_form_and_case(form):
    for words, other in (
        (PLAYED, OTHER),
        ("top 2 of pile 6 to empty pile", "undo"),
        ("pile 3 to joker", "deal packet 1"),
    ):
        reply = "#".join(part.replace("#", other) for part in form.replace("### ", "\0").split("## "))
        reply = reply.replace("\0", "### ").replace("@", words)
        for text in (reply, reply.upper(), reply.title()):
            assert answer(text) == played(words), text


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("column 0 to column 1", PLAYED),
        ("pile0 -> pile1", PLAYED),
        ("Pile #0 → Pile #1", PLAYED),
        (r"\boxed{\text{pile } 0 \to \text{pile } 1}", PLAYED),
        (r"\boxed{pile\ 0\ to\ pile\ 1}", PLAYED),
        ("pile\u00a00 to pile \uff11", PLAYED),
        ("pile_0 to pile_1", PLAYED),
        ("Move the 9 from pile 0 onto pile 1.", PLAYED),
        ("Move the 9, 8, 7 from pile 0 to pile 1", PLAYED),
        ("Move 9-8-7 from pile 0 to pile 1", PLAYED),
        ("move from pile 0 to pile 1", PLAYED),
        ("Move the ace of spades from pile 2 to pile 3", OTHER),
        ("the top card of pile 3 to the joker", "pile 3 to joker"),
        ("pile 0 to an empty pile", "pile 0 to pile 4"),
        ("pile 0 to empty pile 5", "pile 0 to pile 5"),
        ("8 from pile 0 to pile 4", "top 2 of pile 0 to empty pile"),
        ("2 cards from pile 0 to pile 4", "top 2 of pile 0 to empty pile"),
        ("top 2 of pile 0 to pile 4", "top 2 of pile 0 to empty pile"),
        ("Move: 10 9 from pile 6 to empty pile", "top 2 of pile 6 to empty pile"),
    ],
)
def test_other_words_for_a_move(reply, words):
    assert answer(reply) == played(words)


@pytest.mark.parametrize(
    "form",
    [
        "@\n#",
        "@. #.",
        "@ or #",
        "@, #",
        "- @\n- #",
        "Move: @\nMove: #",
        "Move: @ or #",
        "Move: @, then #",
        "Move: @\n\\boxed{#}",
        "\\boxed{@} \\boxed{#}",
        "<answer>@</answer><answer>#</answer>",
        "<answer>@\n#</answer>",
        "Move: @. Wait, actually I'll play #.",
        "I choose @. I choose #.",
        "Move:\n- @\n- #",
        "Move: @ and pile 2 to 3",
        "Move: 9 from pile 0 to pile 4\nMove: 8 from pile 0 to pile 4",
        "Move: pile 0 to pile 4\nMove: top 2 of pile 0 to pile 4 or top 1 of pile 0 to pile 4",
    ],
)
def test_two_answers_are_not_guessed_between(form):
    _, refusal, unreadable = answer(form.replace("@", PLAYED).replace("#", OTHER))
    assert "more than one move" in refusal
    assert unreadable == 1


@pytest.mark.parametrize(
    "form",
    [
        "",
        "I resign.",
        "37",
        "Move: 0 to 1",
        "<think>Move: @",
        "<think>Move: @</think>",
        "Do not play @.",
        "@ is a mistake.",
        "@, which is a mistake.",
        "@?",
        "Let me consider @, which would",
        "I choose @.\nMove: none",
        "Move: not @",
        "Move: @\n\nActually, # is better.",
        "Move: @\nCorrection: #",
        "Move: @\nOr: #",
        "Move: @\nSorry, I meant #.",
        "Move: @\n\nWait, that is illegal. Let me look at",
        "Move: @. No, scratch that.",
        "Move: @? That blocks the 9.",
        "Move: @ is illegal, so I need another.",
        "I'll play @. Hmm, on second thought # is stronger.",
        "@. That would be a mistake.",
        "I considered this:\n@\nBut # is stronger.",
        "Moves to avoid:\n- @",
        "Let's see.\n1. **@**\n   - The 9 goes on the",
        "1. @\n2. pile 2 to",
        "Move: I cannot undo",
        "Move: that is a big deal",
        "Move: pile 0 to pile 1.5",
        "Move: pile 0 to pile 4 or 5",
        "Move: pile 0 to pile 4/5",
        "\0\ud800",
    ],
)
def test_a_reply_that_settles_on_no_move_is_unreadable(form):
    position, refusal, unreadable = answer(form.replace("@", PLAYED).replace("#", OTHER))
    assert "unreadable" in refusal
    assert unreadable == 1
    assert Game.from_text(position).piles == Game.from_text(POSITION).piles


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("pile 0 to pile 3", "9 8 7 does not fit on 2"),
        ("pile 10 to pile 3", "there is no pile 10"),
        ("deal packet 5", "there is no packet 5"),
        ("deal packet 1", "packet 1 has been dealt"),
        ("deal", "all packets have been dealt"),
        ("undo", "no move to take back"),
        ("joker to pile 1", "the joker is empty"),
        ("joker to joker", "not a move"),
        ("5 from pile 0 to pile 1", "other cards than 9 8 7 from pile 0 to pile 1"),
        ("8 7 from pile 0 to pile 5", "first empty pile"),
        ("top 5 of pile 0 to empty pile", "the run on pile 0 is only 9 8 7"),
    ],
)
def test_an_illegal_move_gets_its_reason(reply, cause):
    _, refusal, unreadable = answer(reply)
    assert cause in refusal
    assert unreadable == 0


def test_a_reply_past_the_limit_is_not_read_at_all(monkeypatch):
    assert answer(PLAYED.rjust(MAX_REPLY_SIZE)) == played(PLAYED)
    monkeypatch.setattr("spider_gym.text.replies.re", None)
    assert "over 500,000 characters" in answer(PLAYED.rjust(MAX_REPLY_SIZE + 1))[1]


PIECES = [
    "Move:",
    "pile",
    " to ",
    "joker",
    "top",
    " of ",
    "deal",
    "\\boxed{",
    "}",
    "\n",
    " ",
    "0",
    "9",
    "99",
    "<b>",
]


@given(st.lists(st.sampled_from([*PIECES, PLAYED]) | st.text(max_size=3), max_size=12).map("".join))
def test_any_reply_costs_one_second_and_is_never_quoted(reply):
    refusal = answer(f"<script>{reply}")[1]
    assert not set(refusal) & set("<>&\\")
