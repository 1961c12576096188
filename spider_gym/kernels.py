"""All that `spider_agents` may use of the engine. Not public: it changes with the engine.

A kernel indexes unchecked and allocates nothing. It gets a game as bytes from `state_of`, and reads them as
`struct_of(state)`, whose fields `engine/state.py` explains. An agent that is given a view's bytes cannot read
an unseen card, since they hold none.
"""
# ruff: noqa: F401, I001

# Compiling: `kernel` for a function that Python calls, `inner` or `inlined` for one that only kernels call.
from spider_gym.engine.jit import JitDisabled, address_of, detached, inlined, inner, kernel

# A game's state, and the sizes, bits of a card, action ids and outcomes that give it meaning.
from spider_gym.engine.state import GAME, Struct, struct_of
from spider_gym.engine.state import ALL_PILES, DECK, MAX_BONUSES, MAX_UNDOS, PACKETS, PILES, RANKS, RUNS
from spider_gym.engine.state import ACTIONS, DEAL, FACE, PLAYING, RANK, TIMEOUT, UNDO, UNSEEN, WON

# The rules: playing an action, what is legal, how far a game has come, its piles, and erasing unseen cards.
from spider_gym.engine.moves import play
from spider_gym.engine.legal import can_undo, cannot_deal_again, is_trapped, joker_is_free
from spider_gym.engine.legal import write_legal, write_mask
from spider_gym.engine.episode import progress
from spider_gym.engine.state import face_down, ranks_in
from spider_gym.engine.piles import run_count
from spider_gym.engine.deal import conceal

# The analysis of a position's runs, buried cards and unseen cards, on which the move features rest too.
from spider_gym.features.cards.analysis import ANALYSIS, BLANK, CARDS, SUITS, analyse, count_of, count_unseen
from spider_gym.features.cards.analysis import ABSENT, BREAK, DEPTHS, IN_ORDER, LINKS, ON_TABLE
from spider_gym.features.cards.analysis import elsewhere, helpful_cards, shortfall

# Hashes and random numbers; bits and vectors, with `operation` to write more of those.
from spider_gym.engine.deal import below, mix
from spider_gym.engine.lanes import LANES, Code, count_bits, in_range, lowest_bit, operation
from spider_gym.engine.lanes import unsigned, wide

# The rest is for Python. A game's bytes, and questions about a position that `View` does not answer.
from spider_gym.game import after, resolve, state_of, why_illegal
from spider_gym.cards import run_length
from spider_gym.threads import cores

# The observations and masks of many games' bytes.
from spider_gym.games import masks_of, observations_of

# Many games, for an env in another library's form.
from spider_gym.batch import BATCH_LAYOUT, Batch, Report, batch_bytes, observation_space
from spider_gym.randomness import game_seeds

# A game as a language model meets it.
from spider_gym.conversation import Conversation, Messages

# Checking what users give: arguments, and typed positions and records.
from spider_gym.engine.episode import REWARDS
from spider_gym.engine.observe import OBSERVATIONS
from spider_gym.rules import RULE_NAMES, action_id, deal_number, nearest_id
from spider_gym.game import TypedPosition, read_position
from spider_gym.text.moves import Numbering
from spider_gym.text.positions import MAX_POSITION_SIZE, OtherRules
from spider_gym.text.records import MAX_RECORD_SIZE
