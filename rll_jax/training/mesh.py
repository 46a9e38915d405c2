"""Data parallelism: the state on every device, and each batch split between them.

Steps are written for the global batch and `jit` partitions them, so the number of devices changes
neither the objective nor the random draws.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

DATA_AXIS = "data"


def data_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """A mesh with one axis over the given devices, or over all of them."""
    devices = jax.devices() if devices is None else devices
    # Explicit axes, the default, refuse gathers and segment sums on sharded indices.
    return jax.make_mesh((len(devices),), (DATA_AXIS,), (AxisType.Auto,), devices=devices)


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Copies a pytree to every device. The copy is safe to donate."""
    return jax.device_put(jax.tree.map(np.array, tree), NamedSharding(mesh, PartitionSpec()))


def shard(batch: Any, mesh: Mesh) -> Any:
    """Splits each array's leading axis over the mesh; one that does not divide is replicated."""
    if mesh.size == 1:
        return batch  # `jit` takes host arrays faster than `device_put` does.

    def sharding(x: Any) -> NamedSharding:
        divides = np.ndim(x) > 0 and len(x) % mesh.size == 0
        return NamedSharding(mesh, PartitionSpec(DATA_AXIS) if divides else PartitionSpec())

    return jax.device_put(batch, jax.tree.map(sharding, batch))
