"""The one training loop."""

import contextlib
import dataclasses
import functools
import itertools
import math
import os
import pathlib
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import tqdm.auto
from jax.sharding import Mesh

from rll_jax.errors import InputError
from rll_jax.training import divergence
from rll_jax.training import mesh as meshes
from rll_jax.training.state import Metrics, Step, TrainState

# Steps dispatched between two looks at their losses; the host waits only then.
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
    """The host's side of a checkpoint."""

    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    first_loss: float | None = None
    best_epoch: int = 0
    best_loss: float | None = None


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
    checkpoint_seconds: float = 10.0,
) -> Result:
    """Trains any model. A resumed run ends with the same parameters as an unbroken one.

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
        checkpoint_seconds: The least time between checkpoints, which are taken between epochs.

    Returns:
        The trained state and the history.

    Raises:
        DivergenceError: If the loss turns NaN or runs away. The last good checkpoint stays.
        InputError: If `workdir` holds a damaged checkpoint, or one from beyond `epochs`.
    """
    if patience is not None and validate is None:
        raise ValueError("patience needs a `validate` function.")
    mesh = meshes.data_mesh() if mesh is None else mesh
    record = _Record()
    best = None if patience is None else state
    with contextlib.ExitStack() as stack:
        journal = None
        if workdir is not None:
            # Orbax takes longer to import than a small model takes to train.
            from rll_jax.training.journal import Journal

            journal = stack.enter_context(contextlib.closing(Journal(pathlib.Path(workdir))))
            if found := journal.restore((state, best)):
                (state, best), record = found[0], _Record(**found[1])
        done = len(record.history)
        if done > epochs:
            raise InputError(
                f"{workdir}: this run has already trained for {done} epochs, more than {epochs}. "
                "Raise --epochs, or choose another --workdir."
            )
        hidden = None if progress is None else not progress
        bar = stack.enter_context(
            tqdm.auto.tqdm(
                desc=description, total=epochs, initial=done, unit="epoch", disable=hidden
            )
        )
        state = meshes.replicate(state, mesh)
        saved_at = -math.inf

        def finished() -> bool:
            stale = patience is not None and done - record.best_epoch >= patience
            return done == epochs or stale

        while not finished():
            sharded = (meshes.shard(batch, mesh) for batch in batches(done))
            state, scores = _run_epoch(step, state, sharded, key, record, runaway_factor, bar)
            done += 1
            if validate is not None:
                scores |= {f"validation_{name}": float(x) for name, x in validate(state).items()}
            if patience is not None and (
                record.best_loss is None or scores["validation_loss"] < record.best_loss
            ):
                best = jax.tree.map(np.array, state)
                record.best_epoch, record.best_loss = done, scores["validation_loss"]
            steps = int(state.step)
            record.history.append({"epoch": done, "step": steps, **scores})
            bar.update()
            if journal is not None:
                journal.log(steps, scores)
                if finished() or time.monotonic() - saved_at >= checkpoint_seconds:
                    divergence.check_parameters(state.params, steps)
                    journal.save(done, (state, best), dataclasses.asdict(record))
                    saved_at = time.monotonic()
    if best is not None:
        state, done = meshes.replicate(best, mesh), record.best_epoch
    divergence.check_parameters(state.params, int(state.step))
    return Result(state, record.history, done)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def advance(
    step: Step, state: TrainState, batch: Any, key: jax.Array
) -> tuple[TrainState, Metrics]:
    """Takes one compiled step, reusing the state's memory."""
    new_state, metrics = step(state, batch, jax.random.fold_in(key, state.step))
    return new_state._replace(step=state.step + 1), metrics


def _run_epoch(
    step: Step,
    state: TrainState,
    batches: Iterable[Any],
    key: jax.Array,
    record: _Record,
    runaway_factor: float,
    bar: tqdm.tqdm,
) -> tuple[TrainState, dict[str, float]]:
    """Returns the state after the batches, and the means of their metrics."""
    batches = iter(batches)
    start = int(state.step)
    seen: list[dict[str, np.ndarray]] = []
    while True:
        pending = []
        for batch in itertools.islice(batches, _STEPS_PER_SYNC):
            state, metrics = advance(step, state, batch, key)
            pending.append(metrics)
        if not pending:
            break
        fetched = jax.device_get(pending)
        losses = np.array([metrics["loss"] for metrics in fetched], np.float64)
        if record.first_loss is None:
            record.first_loss = float(losses[0])
        limit = runaway_factor * max(1.0, abs(record.first_loss))
        divergence.check_losses(losses, start + len(seen) + 1, limit)
        seen += fetched
        bar.set_postfix(step=start + len(seen), loss=losses.mean(), refresh=False)
        bar.update(0)
    if not seen:
        raise ValueError("`batches` gave no batch for this epoch.")
    return state, {name: float(np.mean([m[name] for m in seen], dtype=float)) for name in seen[0]}
