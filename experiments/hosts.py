"""Joining the other processes of a run on several hosts."""

import os
import re
from typing import Any

import jax

from rll_jax.errors import InputError

# How long the other processes wait at their exit while the first writes its report.
_REPORT_SECONDS = 1800


def connect(
    *,
    coordinator: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Joins the other processes of a run on several hosts, if there are any.

    Args:
        coordinator: For a run on several hosts: HOST:PORT of the first process, or auto on a Cloud
            TPU pod or under Slurm or Open MPI.
        num_processes: With HOST:PORT, how many processes there are.
        process_id: With HOST:PORT, this one's number, from 0.
    """
    options: dict[str, Any] = {}
    if coordinator in (None, "auto"):
        if (num_processes, process_id) != (None, None):
            raise InputError("--num_processes and --process_id need --coordinator=HOST:PORT.")
        if coordinator is None:
            return
    elif not re.fullmatch(r".+:\d+", str(coordinator)):
        raise InputError(f"--coordinator takes HOST:PORT or auto, not {coordinator!r}.")
    elif process_id not in range(num_processes or 0):
        raise InputError("--coordinator needs --num_processes, and a --process_id from 0 below it.")
    else:
        options = {
            "coordinator_address": coordinator,
            "num_processes": num_processes,
            "process_id": process_id,
            "cluster_detection_method": "deactivate",
            # By default JAX listens on every interface.
            "coordinator_bind_address": os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
        }
    try:
        jax.distributed.initialize(**options, shutdown_timeout_seconds=_REPORT_SECONDS)
    except ValueError as error:
        raise InputError(f"--coordinator={coordinator} found no cluster: {error}") from None
