"""Data parallelism: the state on every device, and each batch split between them.

Steps are written for the global batch and `jit` partitions them, so the number of devices changes
neither the objective nor the random draws.
"""

import math
import os
import pathlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

DATA_AXIS = "data"
# Where versions 2 and 1 of cgroups state a container's memory limit.
_CONTAINER_LIMITS = [
    pathlib.Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")
]


def data_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """A mesh with one axis over the given devices, or over all of them."""
    devices = jax.devices() if devices is None else devices
    # `jax.make_mesh` refuses devices of several slices, and each GPU machine is one.
    by_host = sorted(devices, key=lambda device: (device.process_index, device.id))
    # Explicit axes refuse gathers and segment sums on sharded indices.
    return Mesh(np.array(by_host), (DATA_AXIS,), (AxisType.Auto,))


def memory_bytes() -> float:
    """The memory of all devices together, or infinity where that cannot be told."""
    device = jax.local_devices()[0]
    if device.platform != "cpu":
        return (device.memory_stats() or {}).get("bytes_limit", math.inf) * jax.device_count()
    if not hasattr(os, "sysconf"):
        return math.inf
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = (path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists())
    return min([machine, *map(int, filter(str.isdigit, limits))]) * jax.process_count()


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Copies a pytree to every device. The copy is safe to donate."""
    return jax.tree.map(lambda x: _place(np.array(x), mesh, PartitionSpec()), tree)


def shard(batch: Any, mesh: Mesh) -> Any:
    """Splits each array's leading axis over the mesh; one that does not divide is replicated."""
    if mesh.size == 1:
        return batch  # `jit` takes host arrays faster than `device_put` does.
    return jax.tree.map(lambda x: _place(np.asarray(x), mesh, batch_spec(np.shape(x), mesh)), batch)


def batch_spec(shape: tuple[int, ...], mesh: Mesh) -> PartitionSpec:
    """How `shard` places an array of some shape."""
    return PartitionSpec(DATA_AXIS) if shape and shape[0] % mesh.size == 0 else PartitionSpec()


def _place(x: np.ndarray, mesh: Mesh, spec: PartitionSpec) -> jax.Array:
    sharding = NamedSharding(mesh, spec)
    if sharding.is_fully_addressable:
        return jax.device_put(x, sharding)
    # `device_put` would send the whole array between the hosts, to check that they agree.
    return jax.make_array_from_callback(x.shape, sharding, x.__getitem__)
