"""The defaults that follow the data. Each function here takes all that its choices depend on."""

from typing import Any, NamedTuple, TypeVar

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators.classifier.options import OWN_LOSS, ClassifierOptions
from rll_jax.estimators.classifier.recipe import Recipe
from rll_jax.estimators.classifier.settings import PAPER_OPTIONS, ClassifierSettings
from rll_jax.estimators.classifier.training_data import TrainingData
from rll_jax.losses.cross_entropy import DEFAULT_ALPHA
from rll_jax.models.classification import networks, resnet
from rll_jax.models.classification.loss_names import REBALANCING_LOSSES
from rll_jax.options import among, changed
from rll_jax.preprocessing.inputs import InputEncoder

_Value = TypeVar("_Value")

_LEAST_PHOTO_SIDE = 16
# What a rare class is topped up to, where a batch cannot hold every class.
_LEAST_OF_EQUAL_SHARE = 0.25


class _Loss(NamedTuple):
    loss: str
    over: str
    alpha: float


class _Sampling(NamedTuple):
    least_per_batch: float
    balanced_sampling: bool


def network(options: ClassifierOptions, inputs: InputEncoder, for_tables: str) -> str:
    """The kind of network, given the one that the recipe prefers for a table."""
    if options.module is not None:
        usual = "module"
    elif (shape := inputs.image_shape) is None:
        usual = "mlp" if inputs.takes_photos else for_tables
    else:
        is_photo = shape[2] == 3 and min(shape[:2]) >= _LEAST_PHOTO_SIDE
        has_widths = options.channels != networks.CNN.channels or options.hidden is not None
        usual = "resnet" if is_photo and not has_widths else "cnn"
    name = options.network or usual
    if (name == "module") != (options.module is not None):
        raise InputError("Give either `module`, or a built-in `network`.")
    if name == "embedding_mlp" and inputs.table is None:
        raise InputError("That `network` needs a table, and this data is images.")
    if name == "module" and options.dtype != "float32":
        raise InputError("`dtype` is for the built-in networks. Set it in your own module.")
    return name


def settings(options: ClassifierOptions, recipe: Recipe, data: TrainingData) -> ClassifierSettings:
    """Fills in what the checked options leave as None.

    Raises:
        InputError: If an option does not suit the data.
    """
    inputs, schedule = data.examples.encoder, recipe.schedule(options, data)
    layers = _layers(options, recipe.network, data)
    loss = _loss(options)
    sampling = _sampling(options, loss, room=schedule.batch_size / len(data.counts))
    penalties = _penalties(options, recipe.network, loss, sampling, data, schedule.batch_size)
    usual_correction = _prior_correction(sampling, data) if recipe.guesses_prior else 0.0
    is_encoded = inputs.takes_photos or "embeddings" in recipe.members
    chosen: dict[str, Any] = among(vars(options), ClassifierSettings) | {
        "network": recipe.network,
        "members": recipe.members,
        "inner_folds": recipe.inner_folds,
        "encoder": inputs.pretrained.name if is_encoded else None,
        "prior_correction": _or(options.prior_correction, usual_correction),
    }
    chosen |= schedule._asdict() | loss._asdict() | sampling._asdict() | layers | penalties
    settled = data.likelihood.settled(ClassifierSettings(**chosen))
    for name in ("balanced_sampling", "least_per_batch"):
        if getattr(settled, name) != chosen[name]:
            notes.unused("a row has no one class", **{name: getattr(options, name)})
    return settled


def _layers(options: ClassifierOptions, network: str, data: TrainingData) -> dict[str, Any]:
    has_images, channels = data.examples.encoder.image_shape is not None, options.channels
    hidden: tuple[int, ...] = (128, 128)
    if network == "cnn":
        hidden = (128,)
    if network == "embedding_mlp" and data.size < 100_000:
        hidden = (64, 64)
    if network == "resnet":
        hidden = ()
        channels = resnet.ResNet.channels if channels == networks.CNN.channels else channels
    augmentation = _or(options.augmentation, 1.0 if has_images else 0.0)
    if not has_images and (network in ("cnn", "resnet") or augmentation or options.mirror):
        seen = "an encoder's vectors" if data.examples.encoder.takes_photos else "a table"
        raise InputError(
            f"The CNN, `augmentation` and `mirror` need images, and this data is {seen}."
        )
    return {
        "hidden": _or(options.hidden, hidden),
        "channels": channels,
        "dropout": _or(options.dropout, 0.1 if has_images and network != "resnet" else 0.0),
        "augmentation": augmentation,
    }


def _loss(options: ClassifierOptions) -> _Loss:
    over = options.over or _axis(options)
    if options.correction != 1 and (over == "inputs" or options.reflective_samples):
        raise InputError('`correction` needs `over="targets"`, and no `reflective_samples`.')
    name = OWN_LOSS if callable(options.loss) else options.loss
    return _Loss(name, over, _or(options.alpha, DEFAULT_ALPHA[over]))


def _axis(options: ClassifierOptions) -> str:
    """Targets, unless the options ask for the paper's form, or for what only suits that."""
    if options.correction != 1:
        return "targets"
    asks_for_paper = not changed(options).keys().isdisjoint(PAPER_OPTIONS)
    # Over targets, imbalance would then be corrected twice.
    corrects_prior = bool(options.prior_correction) or options.prior != "counts"
    # In 0.1 this left the imbalance uncorrected, and programs count on that.
    keeps_imbalance = options.balanced_sampling is False and options.loss == "reflective"
    is_over_inputs = asks_for_paper or corrects_prior or keeps_imbalance
    return "inputs" if is_over_inputs else "targets"


def _sampling(options: ClassifierOptions, loss: _Loss, *, room: float) -> _Sampling:
    """Batches are balanced, unless the loss or a top-up sees to the rare classes.

    `room` is how many of each class a balanced batch would hold.
    """
    if loss.loss in REBALANCING_LOSSES:
        return _Sampling(0.0, _or(options.balanced_sampling, False))
    # Over targets the loss corrects for whatever a batch holds, if rare classes turn up at all.
    is_over_targets = loss.loss == "reflective" and loss.over == "targets"
    tops_up = is_over_targets and options.correction >= 1 and options.balanced_sampling is None
    usual_least = 2.0 if room >= 1 else float(f"{room * _LEAST_OF_EQUAL_SHARE:.2g}")
    least = _or(options.least_per_batch, usual_least if tops_up else 0.0)
    needs_balance = not (is_over_targets or least or loss.loss == OWN_LOSS)
    return _Sampling(least, _or(options.balanced_sampling, needs_balance))


def _prior_correction(sampling: _Sampling, data: TrainingData) -> float:
    """Even resampled, classes with more distinct examples are favoured, until all have many."""
    if data.examples.encoder.image_shape is not None:
        most = 0.5 if sampling.balanced_sampling or sampling.least_per_batch else 0.0
    else:
        most = 0.25 if sampling.balanced_sampling else 0.0
    return round(float(most * (100 / (100 + data.counts.min()))), 3)


def _penalties(
    options: ClassifierOptions,
    network: str,
    loss: _Loss,
    sampling: _Sampling,
    data: TrainingData,
    batch_size: int,
) -> dict[str, float]:
    inputs = data.examples.encoder
    if options.feature_penalty and network != "mlp":
        raise InputError("`feature_penalty` needs the MLP.")
    weight_penalty = feature_penalty = weight_decay = 0.0
    if network == "mlp" and inputs.table is not None:
        size = _effective_size(loss, sampling, data)
        weight_penalty = float(f"{0.1 / size:.2g}")
        feature_penalty = float(f"{0.45 / size**0.5:.2g}")
    if network in ("embedding_mlp", "resnet") or inputs.takes_photos:
        # A weight that no row needs fades over some tens of passes.
        weight_decay = round(min(0.3, 8 / data.steps_per_pass(batch_size)), 3)
    return {
        "weight_penalty": _or(options.weight_penalty, weight_penalty),
        "feature_penalty": _or(options.feature_penalty, feature_penalty),
        "weight_decay": _or(options.weight_decay, weight_decay),
    }


def _effective_size(loss: _Loss, sampling: _Sampling, data: TrainingData) -> float:
    """As many examples as would give the loss the same variance with no imbalance."""
    if_balanced = len(data.counts) ** 2 / (1 / data.counts).sum()
    if sampling.balanced_sampling or loss.loss == "class_balanced":
        return if_balanced
    return 3 * if_balanced if sampling.least_per_batch else data.size


def _or(given: _Value | None, default: _Value) -> _Value:
    return default if given is None else given
