"""Writing the log's rows for TensorBoard."""

import math
import time
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from spider_agents.training.run_folder import append


class TensorBoardLog:
    """Writes events at once. Torch's `SummaryWriter` uses a thread, where a full disk ends in a traceback."""

    def __init__(self, folder: Path, steps: int) -> None:
        """Begin a new file. TensorBoard then drops what earlier files hold after `steps`."""
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._write(file_version="brain.Event:2")
        self._write(step=steps + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, row: Mapping[str, float]) -> None:
        values = [
            Summary.Value(tag=f"train/{name}", simple_value=value)
            for name, value in row.items()
            if name != "steps" and not math.isnan(value)
        ]
        self._write(step=row["steps"], summary=Summary(value=values))

    def _write(self, **fields: Any) -> None:
        record = BytesIO()
        RecordWriter(record).write(Event(wall_time=time.time(), **fields).SerializeToString())
        append(self._path, record.getvalue())
