"""This is a binary max-heap of integers in an array. `heap[0]` holds its size."""

from spider_gym.kernels import inlined
from spider_gym.support import Array


@inlined
def push(heap: Array, entry: int) -> None:
    heap[0] += 1
    at = heap[0]
    while at > 1 and heap[at >> 1] < entry:
        heap[at] = heap[at >> 1]
        at >>= 1
    heap[at] = entry


@inlined
def pop(heap: Array) -> int:
    largest, last = heap[1], heap[heap[0]]
    heap[0] -= 1
    at = 1
    while 2 * at <= heap[0]:
        child = 2 * at + (heap[2 * at + 1] > heap[2 * at])
        if heap[child] <= last:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = last
    return largest
