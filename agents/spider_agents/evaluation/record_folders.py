"""The folders of an evaluation's records. Old records are replaced only once all new ones are there."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from spider_agents.registry import file_name
from spider_agents.support.stopping import uninterrupted
from spider_gym.support.checks import flag
from spider_gym.support.files import PathLike, check_free, notify, prepare_folder, user_path, write_output


def record_file(folder: Path, kind: str, number: int) -> Path:
    """Return the file for a "deal" with this number, or for a "start" with this index."""
    return folder / f"{kind}-{number}.txt"


def write_record(file: Path, text: str) -> None:
    if (written := write_output(file, text, force=False)) != file:
        notify(f"{file} appeared meanwhile, so this game's record is {written}")


@contextmanager
def record_folders(
    folder: PathLike | None, agents: Sequence[str], numbers: Sequence[int], force: bool, kind: str = "deal"
) -> Iterator[dict[str, Path]]:
    """Yield the folder to write each agent's records in, checked before any game is played.

    One agent's records go in the folder itself, and several agents get a folder each. If `force` is to
    replace records, the new ones gather in a folder beside it, where they stay if the block ends early.
    """
    if folder is None:
        yield {}
        return
    folder = user_path(folder)
    places = {agent: Path(file_name(agent) if len(agents) > 1 else "") for agent in agents}
    if len(places) < len(agents):
        raise ValueError("records are kept by agent, so no agent may be listed twice")
    if len(set(numbers)) < len(numbers):
        raise ValueError("records are named after their deals, so no deal may be listed twice")
    files = [record_file(place, kind, number) for place in places.values() for number in numbers]
    pattern = f"{kind}-*.txt"
    for file in files:
        check_free(folder / file, flag("force", force))
    for place in places.values():
        prepare_folder(folder / place, pattern)
    if not any((folder / file).exists() for file in files):
        yield {agent: folder / place for agent, place in places.items()}
        return

    new = _folder_beside(folder.resolve())
    try:
        for place in places.values():
            (new / place).mkdir(exist_ok=True)
        yield {agent: new / place for agent, place in places.items()}
        with uninterrupted():
            for file in files:
                shutil.move(new / file, folder / file)
        if others := sum(len(list((folder / place).glob(pattern))) for place in places.values()) - len(files):
            notify(
                f"{folder} also still holds {others:,} earlier records, of {kind}s that were not played now"
            )
    finally:
        for place in (*places.values(), Path()):
            with suppress(OSError):  # it holds records
                (new / place).rmdir()
        if new.exists():
            notify(f"the records in {folder} stay as they were, and those of the finished games are in {new}")


def _folder_beside(folder: Path) -> Path:
    number = 2
    while True:
        with suppress(FileExistsError):
            (new := Path(f"{folder}-{number}")).mkdir()
            return new
        number += 1
