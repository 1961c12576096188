"""How threads divide the work of one kernel. Each makes the same call, with a `Team` of its own:

    share = first_share(team)
    while share >= 0:
        ...
        share = next_share(team)
    return share

A thread begins on a part of its own, and then helps with the others, so one that comes late holds nobody up.
"""

from spider_gym.engine.jit import inlined, inner, kernel
from spider_gym.engine.lanes import CACHE_LINE, add_atomically, fence, read_atomically
from spider_gym.support import Array

# counters: zeros at first. A line for each thread, with the shares taken from its part and those that it
#     has done; then a line with the shares done by all.
# bell, call: the number of the latest call that thread 0 has begun, and that of this call.
# spins: for how long a thread waits when no share is left: thread 0 for the others, they for the next call.
# shares, thread: how many there are, and whose call this is.
Team = tuple[Array, Array, int, int, int, int]

LINE = CACHE_LINE // 8
FINISHED, UNFINISHED = -1, -2  # in place of a share. After the second, thread 0 calls again


@inlined
def _wait(counters: Array, at: int, wanted: int, spins: int) -> bool:
    for _ in range(spins):
        if read_atomically(counters, at) >= wanted:
            break
        fence()  # as a pause
    return read_atomically(counters, at) >= wanted


@inner
def _take(team: Team) -> int:
    counters, bell, call, spins, shares, thread = team
    threads = len(counters) // LINE - 1
    for turn in range(threads):
        part = (thread + turn) % threads
        share = shares * part // threads + add_atomically(counters, LINE * part, 1)
        if share < shares * (part + 1) // threads:
            return share
    fence()
    add_atomically(counters, LINE * threads, counters[LINE * thread + 1])
    counters[LINE * thread + 1] = 0
    # A helper waits here, and not in Python, so that it asks for the GIL just when thread 0 has let it go.
    done = _wait(bell, 0, call + 1, spins) if thread else _wait(counters, LINE * threads, shares, spins)
    return FINISHED if done else UNFINISHED


@inlined
def first_share(team: Team) -> int:
    if team[5] == 0:
        team[1][0] = team[2]
    return _take(team)


@inlined
def next_share(team: Team) -> int:
    team[0][LINE * team[5] + 1] += 1
    return _take(team)


@kernel
def spin(bell: Array, spins: int) -> None:
    """For a bell that never rings, to time it."""
    _wait(bell, 0, bell[0] + 1, spins)
