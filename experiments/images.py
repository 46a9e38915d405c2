"""rll-images: fits a generative model of images, scores it and shows what it learned."""

import dataclasses
import math
import pathlib
from typing import Any

import numpy as np

from rll_jax.data import labelled
from rll_jax.errors import InputError
from rll_jax.estimators import image_recipe
from rll_jax.estimators.image_model import ImageModel
from rll_jax.evaluation import collapse, importance
from rll_jax.reports import images as report
from rll_jax.training import processes
from rll_jax.training import workdir as workdirs

from . import cli

_BINARISED = (
    "The likelihood is Bernoulli, so each grey pixel was drawn as black or white: afresh for each "
    "training batch, and once for each test image. --likelihood=logistic models the greys."
)
_STOPPED = (
    "Training took {trained} of {planned} epochs: the held-out images stopped gaining, and the "
    "best epoch was kept. To go further, raise --patience in a new --workdir."
)


def run(
    *,
    data: str = "digits",
    test_data: str | None = None,
    test_share: float = 0.1,
    test_samples: int = 100,
    seed: int = 0,
    workdir: str | None = None,
    data_dir: str | None = None,
    image_size: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Fits a generative model of images, scores it on test images and writes a report.

    The same command resumes an interrupted run.

    Args:
        data: A file or folder of images, or a name: digits, mnist, cifar10 or tfds:NAME.
        test_data: Images to score on. By default the data's own test set, else a held-out share.
        test_share: The share of the images to hold out when there is no test set.
        test_samples: Importance samples for each test image's log-likelihood.
        seed: Seeds the held-out images, the parameters and the batches.
        workdir: Where the results go; by default a folder under runs/ named after the settings.
        data_dir: Where named data is kept; by default RLL_JAX_DATA_DIR, else the user's cache.
        image_size: Crops the centre of each image and resizes it to this side.
        **options: Arguments of `ImageModel`.

    Returns:
        What metrics.json holds.
    """
    cli.check_options(options, ImageModel)
    if not 0 < test_share < 1 or seed < 0:
        raise InputError("--test_share must be between 0 and 1, and --seed at least 0.")
    image_recipe.checked("test_samples", test_samples)
    train, test = labelled.read_images(data, data_dir=data_dir, image_size=image_size)
    if test_data is not None:
        shape = train.inputs.shape[1:]
        test = labelled.read_inputs(test_data, columns=None, image_shape=shape, data_dir=data_dir)
    if test is None:
        train, test = _split(train, test_share, seed)
    model = ImageModel(**options, random_state=seed)
    recipe = image_recipe.Recipe.resolve(model.get_params(), train.inputs)
    notes = [*train.notes, *test.notes, *[_BINARISED] * (recipe.likelihood == "bernoulli")]
    cli.tell(notes)

    job = dataclasses.asdict(recipe) | {"seed": seed}
    folder = cli.choose_workdir(workdir, "images", job, train.inputs)
    with workdirs.claim(folder, job, train.inputs):
        model.set_params(workdir=folder / "training").fit(train.inputs)
        if not processes.is_first():
            return {}
        model.save(folder / "model")
        trained, planned = len(model.history_), recipe.epochs + recipe.pretraining_epochs
        if trained < planned:
            notes.append(_STOPPED.format(trained=trained, planned=planned))
            cli.tell(notes[-1:])
        settings = {"data": data, "test_data": test_data, "test_share": test_share}
        settings |= {"test_samples": test_samples, "data_dir": data_dir, "image_size": image_size}
        metrics = _write(folder, model, test, settings | job, notes)
    bits = metrics["bits_per_dimension"]
    print(f"\nTest log-likelihood: {metrics['log_likelihood']:,.2f} nats per image", end="")
    print("" if bits is None else f", or {bits:.3f} bits per dimension")
    print(f"\nReport: {folder / 'report.html'}\nModel:  {folder / 'model'}")
    return metrics


def _split(
    examples: labelled.Examples, share: float, seed: int
) -> tuple[labelled.Examples, labelled.Examples]:
    total = len(examples.inputs)
    if total < 2:
        raise InputError("There is only one image, so none can be held out. Give --test_data.")
    order = np.random.default_rng(seed).permutation(total)
    # The test images stay shuffled, so that the report's first few are not all from one folder.
    held, kept = np.split(order, [min(math.ceil(share * total), total - 1)])
    note = f"{len(held):,} of {total:,} images were held out; --test_data names a test set instead."
    ids = np.asarray(examples.ids)
    return (
        labelled.Examples(examples.inputs[kept], None, ids[kept], examples.notes),
        labelled.Examples(examples.inputs[held], None, ids[held], (note,)),
    )


def _write(
    folder: pathlib.Path,
    model: ImageModel,
    test: labelled.Examples,
    settings: dict[str, Any],
    notes: list[str],
) -> dict[str, Any]:
    images, shape = np.asarray(test.inputs), model.image_shape_
    scores = model.score_samples(images, importance_samples=settings["test_samples"])
    codes, nats = model.transform(images), float(scores.mean())
    is_density = settings["likelihood"] == "gaussian"
    metrics = {
        "log_likelihood": nats,
        "standard_error": float(scores.std(ddof=1) / len(scores) ** 0.5)
        if scores[1:].size
        else None,
        "bits_per_dimension": None if is_density else importance.bits_per_dimension(nats, shape),
        "importance_samples": settings["test_samples"],
        "test_images": len(images),
        "active_units": collapse.active_units(codes),
        "parameters": model.num_parameters_,
    }
    results = report.Results(
        model=model.model,
        metrics=metrics,
        images=images,
        ids=test.ids,
        scores=scores,
        codes=codes,
        weights=model.component_weights(images),
        samples=model.sample(48, random_state=settings["seed"], mean=True),
        reconstructions=model.reconstruct(images[:12]),
        **(model.decompose(images[:6])._asdict() if model.model == "lima" else {}),
        history=model.history_,
        title=f"Image model report: {pathlib.Path(settings['data']).name}",
        notes=list(dict.fromkeys(notes)),
        settings={name: value for name, value in settings.items() if value is not None},
    )
    report.write_report(folder, results)
    cli.write_summary(folder, settings, metrics)
    return metrics


def main() -> None:
    """The entry point."""
    cli.launch(run, ImageModel, skip=("random_state",), distributed=True)


if __name__ == "__main__":
    main()
