"""What a run keeps on disk while it trains: Orbax checkpoints and TensorBoard events."""

import pathlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorboardX

from rll_jax.errors import InputError
from rll_jax.training.workdir import CHECKPOINTS


class Journal:
    """One run's checkpoints and events. Checkpoints hold host arrays, so any mesh can resume."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._folder = folder.absolute()
        self._checkpoints = ocp.CheckpointManager(
            self._folder / CHECKPOINTS,
            options=ocp.CheckpointManagerOptions(
                max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
            ),
        )
        self._events: tensorboardX.SummaryWriter | None = None

    def restore(self, like: Any) -> tuple[Any, dict[str, Any]] | None:
        """The newest checkpoint's arrays, shaped as `like`, and its record; None if it has none."""
        epoch = self._checkpoints.latest_step()
        if epoch is None:
            return None
        request = ocp.args.Composite(
            arrays=ocp.args.StandardRestore(_numbered(like)), record=ocp.args.JsonRestore()
        )
        try:
            found = self._checkpoints.restore(epoch, args=request)
        except Exception as error:  # Orbax and TensorStore raise many types, and bare Exception.
            raise InputError(
                f"{self._folder / CHECKPOINTS / str(epoch)}: this checkpoint is damaged or belongs "
                "to another model. Remove it to start again, or choose another --workdir."
            ) from error
        leaves = [found.arrays.get(str(i), x) for i, x in enumerate(jax.tree.leaves(like))]
        return jax.tree.unflatten(jax.tree.structure(like), leaves), found.record

    def save(self, epoch: int, arrays: Any, record: Mapping[str, Any]) -> None:
        """Writes a checkpoint, and only then drops the one before it."""
        request = ocp.args.Composite(
            arrays=ocp.args.StandardSave(_numbered(arrays)), record=ocp.args.JsonSave(dict(record))
        )
        try:
            self._checkpoints.save(epoch, args=request)
        except ValueError as error:  # How TensorStore reports a full disk.
            raise OSError(f"{self._folder}: the checkpoint was not written: {error}") from error

    def log(self, step: int, scalars: Mapping[str, float]) -> None:
        """Adds scalars to the TensorBoard events."""
        if jax.process_index() != 0:
            return
        if self._events is None:
            # `purge_step` hides what a killed run logged after its last checkpoint.
            self._events = tensorboardX.SummaryWriter(str(self._folder), purge_step=step)
        for name, value in scalars.items():
            self._events.add_scalar(name, value, step)

    def close(self) -> None:
        """Flushes both."""
        self._checkpoints.close()
        if self._events is not None:
            self._events.close()


def _numbered(tree: Any) -> dict[str, np.ndarray]:
    """Flattens a pytree, since Orbax refuses custom nodes and arrays with no elements."""
    return {str(i): np.asarray(x) for i, x in enumerate(jax.tree.leaves(tree)) if np.size(x)}
