"""`Classifier`'s settings: their rules, the defaults that follow the data, and the network."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import flax.linen as nn
import numpy as np

from rll_jax.errors import InputError
from rll_jax.estimators import options
from rll_jax.losses.cross_entropy import DEFAULT_ALPHA
from rll_jax.models.classification import networks, objective

RULES = {
    "loss": options.Rule(
        f"one of {', '.join(objective.LOSSES)}, or a function",
        lambda loss: callable(loss) or loss in objective.LOSSES,
    ),
    "over": options.one_of(("inputs", "targets")),
    "network": options.one_of(("cnn", "mlp", "module")),
    "form": options.one_of(("strong", "weak")),
    "prior": options.one_of(("counts", "reflective")),
    "dropout": options.SHARE,
    **dict.fromkeys(("hidden", "channels"), options.ANY_WIDTHS),
    **dict.fromkeys(("balanced_sampling", "stop_runaway"), options.SWITCH),
    **dict.fromkeys(("floor", "prior_correction", "augmentation"), options.NOT_NEGATIVE),
    "least_per_batch": options.NOT_NEGATIVE,
    **dict.fromkeys(("correction", "weight_penalty", "feature_penalty"), options.NOT_NEGATIVE),
}

# What settings and saved models call a loss that is the user's own function.
OWN_LOSS = "function"

_LEAST_STEPS_PER_EPOCH = 50
# The options of the paper's form, with the values that leave them unused.
_PAPER_OPTIONS = {
    "alpha": None,
    "form": "strong",
    "adaptive": False,
    "reflective_samples": None,
    "floor": None,
}


@dataclasses.dataclass(frozen=True)
class ClassifierSettings:
    """`Classifier`'s settings, checked, with every default that depends on the data filled in."""

    loss: str
    network: str
    hidden: tuple[int, ...]
    channels: tuple[int, ...]
    dropout: float
    alpha: float
    form: Any
    adaptive: bool
    reflective_samples: int | None
    floor: float | None
    balanced_sampling: bool
    prior_correction: float
    prior: str
    augmentation: float
    weight_penalty: float
    feature_penalty: float
    epochs: int
    steps_per_epoch: int
    batch_size: int
    learning_rate: float
    validation_share: float
    patience: int
    stop_runaway: bool
    dtype: str = "float32"
    over: Any = "inputs"
    correction: float = 1.0
    least_per_batch: float = 0.0

    @classmethod
    def resolve(cls, given: Mapping[str, Any], counts: np.ndarray, shape: tuple[int, ...]) -> Self:
        """Fills in what `given` leaves as None.

        Args:
            given: The estimator's checked options.
            counts: [C] training examples per class.
            shape: One encoded example's shape.

        Raises:
            InputError: If a setting does not suit the data.
        """
        chosen = {field.name: given[field.name] for field in dataclasses.fields(cls)}

        def default(name: str, value: Any) -> Any:
            chosen[name] = value if chosen[name] is None else chosen[name]
            return chosen[name]

        images, own = len(shape) == 3, given["module"] is not None
        network = default("network", "module" if own else "cnn" if images else "mlp")
        if (network == "module") != own:
            raise InputError("Give either `module`, or network 'cnn' or 'mlp'.")
        if own and chosen["dtype"] != "float32":
            raise InputError("`dtype` is for the built-in networks. Set it in your own module.")
        default("hidden", (128,) if network == "cnn" else (128, 128))
        default("dropout", 0.1 if images else 0.0)
        augmented = default("augmentation", float(images))
        if not images and (network == "cnn" or augmented):
            raise InputError("The CNN and `augmentation` need images, and this data is a table.")

        if callable(chosen["loss"]):
            chosen["loss"] = OWN_LOSS
        default("over", _default_axis(chosen, len(counts)))
        default("alpha", DEFAULT_ALPHA[chosen["over"]])
        if chosen["correction"] != 1 and (
            chosen["over"] == "inputs" or given["reflective_samples"]
        ):
            raise InputError('`correction` needs `over="targets"`, and no `reflective_samples`.')

        # Over targets the loss corrects for whatever a batch holds, if rare classes turn up at all.
        corrects = chosen["loss"] == "reflective" and chosen["over"] == "targets"
        topped_up = default(
            "least_per_batch", 2.0 * (corrects and given["balanced_sampling"] is None)
        )
        unaided = (
            corrects or topped_up or chosen["loss"] in (*objective.REBALANCING_LOSSES, OWN_LOSS)
        )
        balanced = default("balanced_sampling", not unaided)
        # Even then the classes with more distinct examples are favoured, until all have many.
        most = 0.5 if images and (balanced or topped_up) else 0.25 if balanced else 0.0
        default("prior_correction", round(float(most * (100 / (100 + counts.min()))), 3))

        # As many examples as would give the loss the same variance with no imbalance.
        effective_size = len(counts) ** 2 / (1 / counts).sum()
        if not balanced and chosen["loss"] != "class_balanced":
            effective_size = 3 * effective_size if topped_up else counts.sum()
        penalised = network == "mlp" and not images
        default("weight_penalty", float(f"{0.1 / effective_size:.2g}") * penalised)
        default("feature_penalty", float(f"{0.45 / effective_size**0.5:.2g}") * penalised)
        if chosen["feature_penalty"] and network != "mlp":
            raise InputError("`feature_penalty` needs the MLP.")

        one_pass = math.ceil(counts.sum() / chosen["batch_size"])
        steps = default("steps_per_epoch", max(one_pass, _LEAST_STEPS_PER_EPOCH))
        default("epochs", math.ceil(max(1500, 3 * one_pass) / steps))
        return cls(**chosen)

    def unused(self) -> dict[str, str]:
        """Why each setting that has no effect has none."""
        found: dict[str, str] = {}
        if self.loss != "reflective":
            names = ("over", "correction", *_PAPER_OPTIONS)
            found |= dict.fromkeys(names, "the loss is not the reflective one")
        if self.network != "cnn":
            found["channels"] = "the network is not the CNN"
        if self.network == "module":
            found |= dict.fromkeys(("hidden", "dropout"), "the network is your own module")
        if self.balanced_sampling:
            found["least_per_batch"] = "the batches are balanced"
        if not self.prior_correction:
            found["prior"] = "`prior_correction` is 0"
        if not self.validation_share:
            found["patience"] = "`validation_share` is 0"
        return found

    def build(self, num_classes: int, module: nn.Module | None) -> nn.Module:
        """The network."""
        if module is not None:
            return module
        if self.network == "cnn":
            return networks.CNN(num_classes, self.channels, self.hidden, self.dropout, self.dtype)
        return networks.MLP(num_classes, self.hidden, self.dropout, self.dtype)


def _default_axis(given: Mapping[str, Any], num_classes: int) -> str:
    """Targets, unless the options ask for the paper's form or a batch cannot hold every class."""
    if given["correction"] != 1:
        return "targets"
    asks_for_paper = any(given[name] != unset for name, unset in _PAPER_OPTIONS.items())
    # A correction of the user's own would otherwise be made twice.
    corrected = given["prior_correction"] or given["prior"] != "counts"
    crowded = num_classes > given["batch_size"]
    return "inputs" if asks_for_paper or corrected or crowded else "targets"
