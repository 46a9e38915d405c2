"""The one training loop."""

import contextlib
import dataclasses
import functools
import itertools
import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import tqdm.auto
from jax.sharding import Mesh

from rll_jax import atomic, compiling
from rll_jax.errors import InputError
from rll_jax.training import divergence, interrupts, processes
from rll_jax.training import mesh as meshes
from rll_jax.training.state import Metrics, Step, TrainState

# Steps dispatched between two looks at their losses. The host waits only then, and otherwise makes
# the next batches while the device works.
_STEPS_PER_SYNC = 100


class Result(NamedTuple):
    """A finished run.

    Attributes:
        state: The last state, or with `patience` the one that validated best.
        history: For each epoch "epoch", "step", the means of the step's metrics, and the
            validation scores with "validation_" before their names.
        epoch: The epoch, from 1, that `state` comes from.
    """

    state: TrainState
    history: list[dict[str, float]]
    epoch: int


@dataclasses.dataclass
class _Record:
    """The host's side of a checkpoint. `steps` and `totals` are of the epoch in progress."""

    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    first_loss: float | None = None
    best_epoch: int = 0
    best_loss: float | None = None
    steps: int = 0
    totals: dict[str, float] = dataclasses.field(default_factory=dict)

    def add(
        self, fetched: list[dict[str, Any]], last_step: int, runaway_factor: float, scale: float
    ) -> None:
        """Checks some steps' metrics, and counts them toward the epoch's."""
        losses = np.array([metrics["loss"] for metrics in fetched], np.float64)
        if self.first_loss is None:
            self.first_loss = float(losses[0])
        limit = runaway_factor * max(scale, abs(self.first_loss))
        divergence.check_losses(losses, last_step - len(losses) + 1, limit)
        self.steps += len(fetched)
        for metrics in fetched:
            for name, value in metrics.items():
                self.totals[name] = self.totals.get(name, 0.0) + float(value)

    def end_epoch(self) -> dict[str, float]:
        """Returns the means of the epoch's metrics, and starts counting afresh."""
        if not self.steps:
            raise ValueError("`batches` gave no batch for this epoch.")
        means = {name: total / self.steps for name, total in self.totals.items()}
        self.steps, self.totals = 0, {}
        return means


def train(
    step: Step,
    state: TrainState,
    batches: Callable[[int], Iterable[Any]],
    *,
    epochs: int,
    key: jax.Array,
    validate: Callable[[TrainState], Mapping[str, Any]] | None = None,
    patience: int | None = None,
    workdir: str | os.PathLike[str] | None = None,
    mesh: Mesh | None = None,
    progress: bool | None = None,
    description: str = "Training",
    runaway_factor: float = 100.0,
    loss_scale: float = 1.0,
    checkpoint_seconds: float = 10.0,
    is_short: bool = False,
) -> Result:
    """Trains any model. A resumed run ends with the same parameters as an unbroken one.

    With a `workdir`, Ctrl-C and SIGTERM first take a checkpoint. On several hosts, every process
    calls this with the same batches, and only the first uses `workdir`.

    Args:
        step: The update; see `gradient_step`.
        state: Where to start, unless `workdir` holds a checkpoint.
        batches: Gives the batches of an epoch, counted from 0: pytrees of host arrays in few
            distinct shapes. The same epoch must give the same batches.
        epochs: The epoch to stop after.
        key: Each step gets this key folded with its number.
        validate: Scores the state after each epoch. Lower is better for its "loss".
        patience: Stop after this many epochs with no better validation loss, and return the best.
        workdir: Where checkpoints and TensorBoard events go. Hold it with `workdir.claim`.
        mesh: The devices to split batches over; all of them by default.
        progress: Whether to show a progress bar; by default only on a terminal or in a notebook.
        description: The progress bar's label.
        runaway_factor: How many times its first size the loss may reach.
        loss_scale: The least that this first size is taken to be, for a loss that can start at 0.
        checkpoint_seconds: The least time between two regular checkpoints.
        is_short: Whether compiling would be much of the run, and should be hurried.

    Returns:
        The trained state and the history.

    Raises:
        DivergenceError: If the loss turns NaN or runs away. The last good checkpoint stays.
        InputError: If `workdir` holds a damaged checkpoint, or one from beyond `epochs`.
    """
    if patience is not None and validate is None:
        raise ValueError("patience needs a `validate` function.")
    mesh = meshes.data_mesh() if mesh is None else mesh
    best = None if patience is None else state
    with contextlib.ExitStack() as stack:
        checkpointer = _Checkpointer(stack, workdir, checkpoint_seconds)
        (state, best), record = checkpointer.resume((state, best))
        done = len(record.history)
        if done + bool(record.steps) > epochs:
            raise InputError(
                f"{workdir}: this run has already trained for {done + bool(record.steps)} epochs, "
                f"more than {epochs}. Raise `epochs`, or choose another `workdir`."
            )
        hidden = (None if progress is None else not progress) if processes.is_first() else True
        bar = stack.enter_context(
            tqdm.auto.tqdm(
                desc=description, total=epochs, initial=done, unit="epoch", disable=hidden
            )
        )
        state = meshes.replicate(state, mesh)
        # Processes must all stop after one step, so they look for a signal only at regular syncs.
        alone = jax.process_count() == 1
        lockstep = needs_lockstep(mesh)
        pending: list[Metrics] = []

        def sync() -> None:
            if pending:
                record.add(jax.device_get(pending), int(state.step), runaway_factor, loss_scale)
                pending.clear()
                loss = record.totals["loss"] / record.steps
                bar.set_postfix(step=int(state.step), loss=loss, refresh=False)
                bar.update(0)

        def finished() -> bool:
            stale = patience is not None and done - record.best_epoch >= patience
            return done == epochs or stale

        while not finished():
            for batch in itertools.islice(batches(done), record.steps, None):
                if len(pending) == _STEPS_PER_SYNC or (
                    pending and alone and checkpointer.held.signal
                ):
                    sync()
                    checkpointer.record(state, best, record)
                state, metrics = advance(step, state, meshes.shard(batch, mesh), key, is_short)
                pending.append(jax.block_until_ready(metrics) if lockstep else metrics)
            sync()
            scores = record.end_epoch()
            done += 1
            if validate is not None:
                # Each process scores alone, which it cannot do with arrays that span the hosts.
                found = validate(state if mesh.size == 1 else jax.device_get(state))
                scores |= {f"validation_{name}": float(x) for name, x in found.items()}
            if patience is not None and (
                record.best_loss is None or scores["validation_loss"] < record.best_loss
            ):
                best = jax.tree.map(np.array, state)
                record.best_epoch, record.best_loss = done, scores["validation_loss"]
            record.history.append({"epoch": done, "step": int(state.step), **scores})
            bar.update()
            checkpointer.record(state, best, record, scores, last=finished())
    if best is not None:
        state, done = meshes.replicate(best, mesh), record.best_epoch
    divergence.check_parameters(state.params, int(state.step))
    return Result(state, record.history, done)


def needs_lockstep(mesh: Mesh) -> bool:
    """Virtual CPU devices share threads, and queued steps' collectives can deadlock them."""
    return mesh.size > 1 and mesh.devices.flat[0].platform == "cpu"


def rehearse(step: Step, state: TrainState, batch: Any, *, is_short: bool) -> None:
    """Compiles what `train` will run on one device for a state and batches of these shapes."""
    placed = meshes.replicate(state, meshes.data_mesh())
    program(is_short).lower(step, placed, batch, jax.random.key(0)).compile()


def advance(
    step: Step, state: TrainState, batch: Any, key: jax.Array, is_short: bool = False
) -> tuple[TrainState, Metrics]:
    """Takes one compiled step, reusing the state's memory."""
    return program(is_short)(step, state, batch, key)


@functools.cache
def program(is_short: bool) -> Any:
    """The jitted function behind `advance`."""
    jit: Any = compiling.jit_quickly if is_short else jax.jit
    return jit(_advance, static_argnums=0, donate_argnums=1)


def _advance(
    step: Step, state: TrainState, batch: Any, key: jax.Array
) -> tuple[TrainState, Metrics]:
    new_state, metrics = step(state, batch, jax.random.fold_in(key, state.step))
    return new_state._replace(step=state.step + 1), metrics


class _Checkpointer:
    """Decides when to take a checkpoint, and stops for a signal only after one."""

    def __init__(
        self, stack: contextlib.ExitStack, workdir: str | os.PathLike[str] | None, seconds: float
    ) -> None:
        self._stack, self._workdir, self._seconds = stack, workdir, seconds
        self._saved_at = -math.inf
        self.held = interrupts.Held()

    def resume(self, arrays: Any) -> tuple[Any, _Record]:
        """Returns the last checkpoint or else `arrays`, as the first process has them."""

        def restore() -> dict[str, Any]:
            nonlocal arrays
            if self._workdir is None:
                return {}
            # Orbax takes longer to import than a small model takes to train.
            from rll_jax.training.journal import Journal, RemoteJournal

            folder = atomic.location(self._workdir)
            self._journal = (RemoteJournal if atomic.is_remote(folder) else Journal)(folder)
            self._stack.callback(self._journal.close)
            arrays, record = self._journal.restore(arrays) or (arrays, {})
            return record

        record = _Record(**processes.on_first(restore))
        if self._workdir is not None:
            self._stack.enter_context(self.held)
        return processes.from_first(arrays), record

    def record(
        self,
        state: TrainState,
        best: TrainState | None,
        record: _Record,
        scores: Mapping[str, float] | None = None,
        *,
        last: bool = False,
    ) -> None:
        """Logs an epoch's scores, and takes a checkpoint if one is due."""
        if self._workdir is None:
            return
        signal, step = processes.largest(self.held.signal), int(state.step)

        def write() -> None:
            if scores is not None:
                self._journal.log(step, scores)
            if last or signal or time.monotonic() - self._saved_at >= self._seconds:
                divergence.check_parameters(state.params, step)
                self._journal.save(step, (state, best), dataclasses.asdict(record))
                self._saved_at = time.monotonic()

        processes.on_first(write)
        if signal:
            self.held.release(signal)
