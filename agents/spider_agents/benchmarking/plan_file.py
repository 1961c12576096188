"""A benchmark's TOML file, as people save it."""

import re
import tomllib
from typing import Any

from spider_gym.support.checks import whole_number
from spider_gym.support.files import PathLike, decode, opened

FORMAT = 1
MAX_SIZE = 100_000  # bytes

_PASTED = re.compile("[\u2018\u2019\u201c\u201d\u00a0\u2000-\u200a\u202f\u3000]")


def read_plan_file(path: PathLike) -> dict[str, Any]:
    with opened(path, MAX_SIZE) as content:
        return parse_plan(content)


def parse_plan(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_SIZE:
        raise ValueError(f"the file is too long: over {MAX_SIZE:,} bytes")
    text = decode(content)
    try:
        keys = tomllib.loads(text + "\n")  # or an error in the last line would not name it
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = ". It has curly quotes or no-break spaces: type plain ones" * bool(_PASTED.search(text))
        raise ValueError(f"this is not TOML: {error}{hint}") from None
    if whole_number("format", keys.pop("format", FORMAT), 1, 1000) > FORMAT:
        raise ValueError("its format needs a newer spider-gym")
    if not keys:  # or a file that was never saved would start the whole standard protocol
        raise ValueError("the file sets nothing")
    return keys
