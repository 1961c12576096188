"""Writing the settings and the log's rows for TensorBoard."""

import json
import math
import time
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.summary.writer.record_writer import RecordWriter

from spider_agents.training.run_folder import append

_LONGEST = 200  # characters of a setting, which may list thousands of deals


class TensorBoardLog:
    """Writes events at once. Torch's `SummaryWriter` uses a thread, where a full disk ends in a traceback."""

    def __init__(self, folder: Path, steps: int, settings: Mapping[str, Any]) -> None:
        """Begin a new file. TensorBoard then drops what earlier files hold after `steps`."""
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._write(file_version="brain.Event:2")
        self._write(step=steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._write(step=steps, summary=_hparams(settings))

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


def _hparams(settings: Mapping[str, Any]) -> Summary:
    """Return the settings for the HParams tab, which takes the run's scalars as its metrics."""
    data = HParamsPluginData()
    hparams = data.session_start_info.hparams
    for name, value in {**settings, **settings["rules"]}.items():
        if isinstance(value, bool):
            hparams[name].bool_value = value
        elif isinstance(value, int | float):
            hparams[name].number_value = value
        elif value is not None and name != "rules":
            hparams[name].string_value = (value if isinstance(value, str) else json.dumps(value))[:_LONGEST]
    about = metadata.create_summary_metadata(data)
    return Summary(value=[Summary.Value(tag=metadata.SESSION_START_INFO_TAG, metadata=about)])
