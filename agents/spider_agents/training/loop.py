"""The training loop: it logs, saves checkpoints, and stops cleanly when asked to."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from spider_agents.algorithms import built_in_base, check_spelling
from spider_agents.algorithms.settings import RunSettings
from spider_agents.models.any_network import is_recurrent
from spider_agents.models.model import Model, rebuilt
from spider_agents.models.tensor_file import under, write_tensors
from spider_agents.sb3.export import sb3_archive
from spider_agents.support.clock import cpu_time, wall_time
from spider_agents.support.stopping import Interrupted, stop_requests
from spider_agents.training.callback import Stops
from spider_agents.training.checkpoints import Checkpoints
from spider_agents.training.learner import Learner, Row
from spider_agents.training.run_folder import RunFolder, fixed_settings
from spider_agents.training.tensorboard_log import TensorBoardLog
from spider_agents.training.validation import validate
from spider_gym.support import Array
from spider_gym.support.files import write_atomically

CHECKPOINT_SECONDS = 15.0


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the cycle collector, which would double the time for a checkpoint of a million objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Training:
    """A run in its folder. It starts from its checkpoint if it has one, else from `start` or from scratch.

    Nothing is written before `run`, so a bad checkpoint or dataset leaves the folder as it was.
    """

    def __init__(self, folder: RunFolder, settings: RunSettings, start: Model | None) -> None:
        self._folder, self._settings = folder, settings
        checkpoint = self._read_checkpoint() if folder.checkpoint.exists() else None
        start = _stored_start(checkpoint[0], settings) if checkpoint else start
        self._start = {f"start.{name}": array for name, array in start.arrays().items()} if start else {}
        self.learner = Learner(settings, start)
        self._checkpoints = Checkpoints(self.learner)
        check_spelling(settings.algo, self._checkpoints.variables.attributes)
        self.seconds = self.cpu_seconds = 0.0
        if checkpoint:
            self._restore(*checkpoint)

    def _read_checkpoint(self) -> tuple[dict[str, Array], dict[str, Any]]:
        try:
            return self._folder.read_checkpoint(self._settings)
        except ValueError as error:
            raise ValueError(f"{error}. To go on from its model, start a new run with --init") from None

    @_gc_paused()
    def _restore(self, arrays: dict[str, Array], description: dict[str, Any]) -> None:
        folder = self._folder
        try:
            self._checkpoints.restore(arrays, description, trusted=folder.trust is True)
            self.seconds, self.cpu_seconds = description["seconds"], description["cpu_seconds"]
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{folder.checkpoint} does not belong to these settings: {error}") from None
        folder.read_log()  # if it is damaged, say so before the training and not after it

    @property
    def share_done(self) -> float:
        return self._settings.share_done(self.learner.steps, self.seconds)

    def run(
        self, report: Callable[[float, Row], None], watch: Callable[["Training"], None], stops: Stops
    ) -> None:
        """Spend the rest of the budget. `stops` gets each row of the log, and `report` the share done too.

        `watch` is called after each update, off the clock and before a checkpoint can hold that update.
        """
        self._folder.begin(self._settings)
        self._folder.sb3_model.unlink(missing_ok=True)  # after a stop, it would hold an earlier model
        self._folder.cut_log(self.learner.steps)
        if not self._folder.checkpoint.exists():
            self._save()
        board = TensorBoardLog(self._folder.tensorboard, self.learner.steps, vars(self._settings))
        saved = self.seconds
        with stop_requests() as stop:
            while self.share_done < 1 and not stop.is_set():
                row = self._update()
                watch(self)
                self._folder.append_log(row)
                board.add(row)
                # Most of what cannot be stored shows in the first update, so a user learns of it at once.
                is_first = self.learner.updates == 1 and self._settings.own_code
                if is_first or self.seconds - saved >= CHECKPOINT_SECONDS:
                    self._save()
                    saved = self.seconds
                report(self.share_done, row)
                try:
                    if stops(row):
                        break
                except BaseException:  # a tracker that fails costs no training
                    self._save()
                    raise
            self._save()
        if stop.is_set():
            raise Interrupted(f"saved at step {self.learner.steps:,} in {self._folder.path}")
        network = self.learner.model.network
        if not is_recurrent(network) and list(network.parameters()):  # SB3 has no policy for any other
            # In another algorithm, a setting of the same name may mean something else.
            known = vars(self._settings) if built_in_base(self._settings.algo) else {}
            archive = sb3_archive(self.learner.model, self.learner.steps, known)
            write_atomically(self._folder.sb3_model, archive)

    def _update(self) -> Row:
        started, cpu_started = wall_time(), cpu_time()
        metrics = self.learner.update(self.share_done)
        self.seconds += wall_time() - started
        self.cpu_seconds += cpu_time() - cpu_started
        learner, every = self.learner, self._settings.validate_every
        learner.check_finite()
        if every and learner.steps // every > learner.steps_before // every:
            metrics |= validate(learner.model, self._settings, learner.device)
        return {"steps": learner.steps, "seconds": self.seconds, **metrics}

    @_gc_paused()
    def _save(self) -> None:
        times = {"seconds": self.seconds, "cpu_seconds": self.cpu_seconds}
        description = self._checkpoints.description | times | {"settings": fixed_settings(self._settings)}
        write_tensors(self._folder.checkpoint, self._checkpoints.state() | self._start, description)
        self.learner.model.save(self._folder.policy)


def _stored_start(arrays: dict[str, Array], settings: Any) -> Model | None:
    """Return the model of `init`, so that `setup` meets the same weights again when a run resumes."""
    if not (weights := under("start.", arrays)):
        return None
    design = settings.policy, settings.width, settings.observation, settings.policy_kwargs
    network = rebuilt(*design, weights, "the model that the run started from")
    return Model(network, settings.policy, settings.width, settings.game_rules, False, False, *design[2:])
