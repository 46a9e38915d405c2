"""From a file or folder of images to a generative model of them, and its report."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

from rll_jax import notes
from rll_jax.datasets import sources
from rll_jax.datasets.parts import of_examples
from rll_jax.errors import InputError
from rll_jax.estimators import options as rules
from rll_jax.estimators.base import checked_options
from rll_jax.estimators.images.estimator import ImageModel
from rll_jax.estimators.images.settings import ImageSettings
from rll_jax.evaluation.importance import SCORING_SAMPLES
from rll_jax.io.examples import Examples
from rll_jax.io.tables import Table
from rll_jax.reports.folder import write_model
from rll_jax.reports.images import TABLES
from rll_jax.training import processes, splits
from rll_jax.workflows import image_report, runs, streaming
from rll_jax.workflows.results import Context

_TEST_SHARE = 0.1
_PHOTO_SIDE = 16


def run(
    *,
    data: str = "digits",
    test_data: str | None = None,
    test_share: float = _TEST_SHARE,
    test_samples: int = SCORING_SAMPLES,
    seed: int = 0,
    workdir: str | None = None,
    data_dir: str | None = None,
    image_size: int | None = None,
    in_memory_mb: float = streaming.IN_MEMORY_MB,
    **options: Any,
) -> dict[str, Any]:
    """Fits a generative model of images, scores it on test images and writes a report.

    The same command resumes an interrupted run.

    Args:
        data: A file or folder of images, a pattern or folder of shards, or a name: digits, mnist,
            cifar10 or tfds:NAME.
        test_data: Images to score on. By default the data's own test set, else a held-out share.
        test_share: The share of the images to hold out when there is no test set.
        test_samples: Importance samples for each test image's log-likelihood.
        seed: Seeds the held-out images, the parameters and the batches.
        workdir: Where the results go; by default a folder under runs/ named after the settings.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        image_size: Crops the centre of each image and resizes it to this side.
        in_memory_mb: Data that takes more is read from disk in parts.
        **options: Arguments of `ImageModel`.

    Returns:
        What metrics.json holds.
    """
    runs.check_options(options, ImageModel)
    rules.TEST_SHARE.check("test_share", test_share)
    rules.COUNT.check("test_samples", test_samples)
    model = ImageModel(**options, random_state=rules.SEED.check("seed", seed))
    checked = checked_options(model)

    with runs.console() as console:
        parts = of_examples(data, image_size=image_size)
        stream = streaming.Stream(parts, in_memory_mb, seed)
        sample = stream.sample(
            "gave any held-out images. The model learns from all the others too."
        )
        train, test = sources.read_images(sample or data, data_dir=data_dir, image_size=image_size)
        read = functools.partial(
            sources.read_inputs, columns=None, image_shape=train.inputs.shape[1:], data_dir=data_dir
        )
        if apart := test_data or (parts.test if sample and parts else None):
            test = read(apart)
        origin = runs.TestOrigin(data, test_data, test_share, test is None, stream.share < 1)
        origin.note_unused_share(_TEST_SHARE)
        if test is None:
            train, test = _split(train, test_share, seed)

        def usable(part: Table) -> tuple[int, Callable[[Any], dict[str, Any]]]:
            values = read(part).inputs
            return len(values), lambda rows: {"values": values[rows]}

        rest = stream.spill(usable, train.inputs.nbytes)
        resolved = ImageSettings.resolve(checked, train.inputs, rest.count if rest else 0)
        job = dataclasses.asdict(resolved) | {"seed": seed}
        is_photo = job["likelihood"] != "bernoulli" and min(train.inputs.shape[1:3]) >= _PHOTO_SIDE
        if is_photo and job["model"] != "ladder":
            notes.add(notes.Tip('`model="ladder"` fits photographs far better, and is sharper.'))
        with runs.results_folder(workdir, "images", TABLES, job, {}, train.inputs) as folder:
            console.print_notes()
            model.set_params(workdir=folder / "training")._fit(train.inputs, rest)
            if not processes.is_first():
                return {}
            write_model(folder, model.save)
            console.print_notes()
            settings = {**origin.settings, "test_samples": test_samples, "data_dir": data_dir}
            settings |= {"image_size": image_size, **stream.settings, **job}
            context = Context(
                str(data),
                console.notes,
                str(origin),
                settings,
                {*model.unused_settings_, *origin.unused},
            )
            report = image_report.make(model, test, context, samples=test_samples, seed=seed)
            report.save(folder)
    nats, bits = report.metrics["log_likelihood"], report.metrics["bits_per_dimension"]
    in_bits = "" if bits is None else f", or {bits:.3f} bits per dimension"
    runs.say("", f"Test log-likelihood: {nats:,.2f} nats per image{in_bits}")
    runs.say_where(folder)
    return report.metrics


def _split(examples: Examples, share: float, seed: int) -> tuple[Examples, Examples]:
    total = len(examples.inputs)
    if total < 2:
        raise InputError("There is only one image, so none can be held out. Give `test_data`.")
    # The test images stay shuffled, so that the report's first few are not all from one folder.
    kept, held = splits.at_random(total, min(math.ceil(share * total), total - 1), seed=seed)
    notes.add(
        f"{len(held):,} of {total:,} images were held out; `test_data` names a test set instead."
    )
    return examples.take(kept), examples.take(held)
