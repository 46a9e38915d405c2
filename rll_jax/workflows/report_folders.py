"""Keeps the report of rll-apply away from the model, the data and the output."""

from collections.abc import Sequence

from rll_jax import atomic
from rll_jax.errors import InputError
from rll_jax.reports import folder as report_folder
from rll_jax.workflows import results
from rll_jax.workflows.jobs import ApplyJob


def check(job: ApplyJob, tables: Sequence[str]) -> None:
    """Raises InputError if a report with these tables could not be written safely."""
    if not job.report:
        return
    folder = atomic.location(job.report)
    if folder.is_file():
        raise InputError(f"{folder} is a file, and `report` must be a folder.")
    model_dir = atomic.location(str(job.model_dir)).resolve()
    if (folder / report_folder.MODEL).exists() or model_dir in (folder / "_").resolve().parents:
        raise InputError(f"{folder} holds a model or its training run. Give `report` a new folder.")
    data = atomic.location(str(job.data)).resolve()
    is_pattern = not data.exists() and data.parent == folder.resolve()
    if is_pattern or data in (folder / "_").resolve().parents:
        raise InputError(f"{folder} holds the data. Give `report` a folder outside it.")
    written = [*results.FILES, *tables]
    if atomic.location(job.output).resolve() in [(folder / x).resolve() for x in ("", *written)]:
        raise InputError(f"The report needs {job.output} too. Give `output` another name.")
    report_folder.check(folder, written)
