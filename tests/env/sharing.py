"""Ways to share one object, or its memory, between threads or pickles."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor


def in_threads(work):
    """Return the results of `work(0)` and `work(1)`, run in threads that switch as often as they can."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(work, range(2)))
    finally:
        sys.setswitchinterval(usual)


def out_of_band(thing, kind=bytes):
    """Return a pickle and its out-of-band buffers, as Ray and Dask send them."""
    buffers = []
    data = pickle.dumps(thing, 5, buffer_callback=buffers.append)
    return data, [kind(buffer.raw()) for buffer in buffers]
