"""`Classifier`'s settings: their rules, the defaults that follow the data, and the network."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import flax.linen as nn
import numpy as np

from rll_jax.errors import InputError
from rll_jax.estimators import options
from rll_jax.estimators.classifier import job, policy
from rll_jax.estimators.pretrained import chosen as chosen_encoders
from rll_jax.losses.cross_entropy import DEFAULT_ALPHA
from rll_jax.models.classification import networks, objective, resnet
from rll_jax.preprocessing.inputs import Encoded, InputEncoder

MEMBERS = ("networks", "boosting", "forest", "linear", "terms", "embeddings")


def _listed(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, str) or not np.iterable(value) else tuple(value)


RULES = {
    **policy.RULES,
    **dict.fromkeys(
        ("drop_columns", "categorical_columns", "text_columns"),
        options.Rule(
            "a list of columns",
            lambda x: all(isinstance(y, str | int) for y in _listed(x)),
            _listed,
        ),
    ),
    "members": options.Rule(
        f"a list of some of {', '.join(MEMBERS)}",
        lambda x: bool(_listed(x)) and all(kind in MEMBERS for kind in _listed(x)),
        lambda x: tuple(kind for kind in MEMBERS if kind in _listed(x)),
    ),
    "inner_folds": options.number(
        "0, or a whole number from 2", lambda x: options.whole(0).holds(x) and x != 1
    ),
    "loss": options.Rule(
        f"one of {', '.join(objective.LOSSES)}, or a function",
        lambda loss: callable(loss) or loss in objective.LOSSES,
    ),
    "encoder": chosen_encoders.RULE,
    "tuned_blocks": options.whole(0),
    "over": options.one_of(("inputs", "targets")),
    "network": options.one_of(("cnn", "resnet", "embedding_mlp", "mlp", "module")),
    "form": options.one_of(("strong", "weak")),
    "prior": options.one_of(("counts", "reflective")),
    "dropout": options.SHARE,
    **dict.fromkeys(("hidden", "channels"), options.ANY_WIDTHS),
    **dict.fromkeys(("balanced_sampling", "stop_runaway", "mirror"), options.SWITCH),
    **dict.fromkeys(("floor", "prior_correction", "augmentation"), options.NOT_NEGATIVE),
    **dict.fromkeys(("least_per_batch", "weight_decay"), options.NOT_NEGATIVE),
    **dict.fromkeys(("correction", "weight_penalty", "feature_penalty"), options.NOT_NEGATIVE),
}

# What settings and saved models call a loss that is the user's own function.
OWN_LOSS = "function"

_LEAST_STEPS_PER_EPOCH = 50
_MOST_CROSS_FITTED_CLASSES = 200
_MOST_EMBEDDED_WIDTH = 512
_LEAST_PHOTO_SIDE = 16
# The options that only a lone network's recipe has, with the values that leave them unused.
_LONE_OPTIONS = {
    "module": None,
    "balanced_sampling": None,
    "prior_correction": None,
    "prior": "counts",
    "feature_penalty": None,
    "validation_share": 0.0,
}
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
    inner_folds: int = 0
    members: tuple[str, ...] = ("networks",)
    weight_decay: float = 0.0
    encoder: str | None = None
    tuned_blocks: int = 0
    mirror: bool = False

    @classmethod
    def resolve(cls, given: Mapping[str, Any], counts: np.ndarray, examples: Encoded) -> Self:
        """Fills in what `given` leaves as None.

        Args:
            given: The estimator's checked options, with `inner_folds` settled.
            counts: [C] training examples per class.
            examples: The training examples.

        Raises:
            InputError: If a setting does not suit the data.
        """
        chosen = {field.name: given[field.name] for field in dataclasses.fields(cls)}

        def default(name: str, value: Any) -> Any:
            chosen[name] = value if chosen[name] is None else chosen[name]
            return chosen[name]

        shape, own = examples.encoder.image_shape, given["module"] is not None
        images, photos = shape is not None, examples.encoder.takes_photos
        crossed, size = bool(chosen["inner_folds"]), int(counts.sum())
        size += examples.rest.count if examples.rest else 0
        has_no_widths = given["channels"] == networks.CNN.channels
        usual = "embedding_mlp" if crossed and not photos else "mlp"
        if shape is not None:
            is_colour = shape[2] == 3 and min(shape[:2]) >= _LEAST_PHOTO_SIDE
            usual = "resnet" if is_colour and has_no_widths and given["hidden"] is None else "cnn"
        network = default("network", "module" if own else usual)
        if (network == "module") != own:
            raise InputError("Give either `module`, or a built-in `network`.")
        if (images or photos) and network == "embedding_mlp":
            raise InputError("That `network` needs a table, and this data is images.")
        chosen["members"] = _members(chosen, counts, examples)
        is_read = photos or "embeddings" in chosen["members"]
        chosen["encoder"] = examples.encoder.pretrained.name if is_read else None
        if network == "resnet":
            chosen["channels"] = resnet.ResNet.channels if has_no_widths else given["channels"]
            default("hidden", ())
        if own and chosen["dtype"] != "float32":
            raise InputError("`dtype` is for the built-in networks. Set it in your own module.")
        is_small = network == "embedding_mlp" and size < 100_000
        default("hidden", (128,) if network == "cnn" else (64, 64) if is_small else (128, 128))
        default("batch_size", 64 if images or not crossed else 128 if size < 10_000 else 256)
        default("dropout", 0.1 if images and network != "resnet" else 0.0)
        augmented = default("augmentation", float(images)) or chosen["mirror"]
        if not images and (network in ("cnn", "resnet") or augmented):
            seen = "an encoder's vectors" if photos else "a table"
            raise InputError(
                f"The CNN, `augmentation` and `mirror` need images, and this data is {seen}."
            )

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
        is_whole = corrects and chosen["correction"] >= 1 and given["balanced_sampling"] is None
        if chosen["loss"] in objective.REBALANCING_LOSSES:
            chosen["least_per_batch"] = 0.0
        topped_up = default("least_per_batch", 2.0 * is_whole)
        unaided = (
            corrects or topped_up or chosen["loss"] in (*objective.REBALANCING_LOSSES, OWN_LOSS)
        )
        balanced = default("balanced_sampling", not unaided)
        # Even then the classes with more distinct examples are favoured, until all have many.
        most = 0.5 if images and (balanced or topped_up) else 0.25 if balanced else 0.0
        most *= not crossed  # The held-out rows measure what this guesses.
        default("prior_correction", round(float(most * (100 / (100 + counts.min()))), 3))

        # As many examples as would give the loss the same variance with no imbalance.
        effective_size = len(counts) ** 2 / (1 / counts).sum()
        if not balanced and chosen["loss"] != "class_balanced":
            effective_size = 3 * effective_size if topped_up else counts.sum()
        penalised = network == "mlp" and not images and not photos
        default("weight_penalty", float(f"{0.1 / effective_size:.2g}") * penalised)
        default("feature_penalty", float(f"{0.45 / effective_size**0.5:.2g}") * penalised)
        if chosen["feature_penalty"] and network != "mlp":
            raise InputError("`feature_penalty` needs the MLP.")

        one_pass = math.ceil(size / chosen["batch_size"])
        # A weight that no row needs fades over some tens of passes.
        decays = network in ("embedding_mlp", "resnet") or photos
        default("weight_decay", round(min(0.3, 8 / one_pass), 3) * decays)
        if crossed and not images:
            default("steps_per_epoch", int(np.clip(0.8 * one_pass, 25, 400)))
            default("epochs", max(60, math.ceil(one_pass / 400)))
        steps = default("steps_per_epoch", max(one_pass, _LEAST_STEPS_PER_EPOCH))
        least = np.clip(20 * one_pass, 1500, 5000) if network == "resnet" else 1500
        default("epochs", math.ceil(max(least, 3 * one_pass) / steps))
        return cls(**chosen)

    def unused(self) -> dict[str, str]:
        """Why each setting that has no effect has none."""
        found: dict[str, str] = {}
        if self.loss != "reflective":
            names = ("over", "correction", *_PAPER_OPTIONS)
            found |= dict.fromkeys(names, "the loss is not the reflective one")
        if self.network not in ("cnn", "resnet"):
            found["channels"] = "the network has no convolutions"
        if self.encoder is None:
            found["encoder"] = "no member reads photos or a column of `text_columns`"
            found["tuned_blocks"] = "no `encoder` is used"
        if self.network == "module":
            found |= dict.fromkeys(("hidden", "dropout"), "the network is your own module")
        if self.balanced_sampling:
            found["least_per_batch"] = "the batches are balanced"
        if self.loss in objective.REBALANCING_LOSSES:
            found["least_per_batch"] = "the loss corrects by the training counts"
        if not self.prior_correction:
            found["prior"] = "`prior_correction` is 0"
        if not self.validation_share and not self.inner_folds:
            found["patience"] = "`validation_share` is 0"
        if self.inner_folds:
            given = (name for name in ("validation_share", "prior_correction") if vars(self)[name])
            found |= dict.fromkeys(given, "`inner_folds` does its job")
        if "networks" not in self.members:
            names = ("module", *["loss"] * (not self.tuned_blocks or self.encoder is None))
            found |= dict.fromkeys(names, "no network is among the `members`")
        return found

    def build(
        self, counts: np.ndarray, encoder: InputEncoder, module: nn.Module | None
    ) -> nn.Module:
        """The network, for training examples with these [C] class counts."""
        if module is not None:
            return module
        if kind := {"cnn": networks.CNN, "resnet": resnet.ResNet}.get(self.network):
            return kind(len(counts), self.channels, self.hidden, self.dropout, self.dtype)
        mlp = networks.MLP(len(counts), self.hidden, self.dropout, self.dtype)
        if self.network == "mlp" or encoder.table is None:
            return mlp
        # Saved models depend on these sizes.
        numbers = tuple(np.flatnonzero(encoder.table.numeric).tolist())
        pieces = min(
            4 if counts.sum() < 10_000 else 16, _MOST_EMBEDDED_WIDTH // (len(numbers) or 1)
        )
        return networks.EmbeddingMLP(mlp, numbers if pieces > 1 else (), pieces)


def needs_folds(given: Mapping[str, Any], *, are_related: bool) -> bool:
    """Whether something is asked for that only held-out predictions can give."""
    decides = given["prevalence"] != "equal" or given["costs"] or given["min_precision"]
    mixes = given["members"] not in (None, ("networks",)) or given["text_columns"]
    mixes = mixes or (given["encoder"] and given["tuned_blocks"])
    if (decides or mixes) and given["inner_folds"] == 0:
        raise InputError(
            "`prevalence`, `costs`, `min_precision`, `members`, `text_columns` and `tuned_blocks` "
            "rest on held-out predictions, so `inner_folds` cannot be 0."
        )
    if given["inner_folds"] is not None:
        return given["inner_folds"] > 0
    return bool(decides or mixes or are_related)


def prefers_folds(given: Mapping[str, Any]) -> bool:
    """Whether a table gets inner folds by default: not if the options are a lone network's."""
    is_lone = any(given[name] != unset for name, unset in _LONE_OPTIONS.items())
    return given["inner_folds"] is None and given["network"] != "mlp" and not is_lone


def suits_folds(examples: Encoded, num_classes: int) -> bool:
    """Whether held-out predictions are cheap, or there are terms or embeddings to learn from."""
    is_cheap = examples.encoder.table is not None and num_classes <= _MOST_CROSS_FITTED_CLASSES
    return is_cheap or examples.terms is not None or examples.items is not None


def _members(chosen: Mapping[str, Any], counts: np.ndarray, examples: Encoded) -> tuple[str, ...]:
    """Those that were asked for, or else all that suit the data and are worth their time."""
    if not chosen["inner_folds"]:
        return ("networks",)
    is_wide = job.is_wide(examples.values)
    is_dense = not is_wide and examples.values.shape[1] > 0
    is_table = is_dense and examples.encoder.table is not None
    possible = dict.fromkeys(MEMBERS, is_table) | {"networks": is_dense}
    possible["terms"] = is_wide or examples.terms is not None
    possible["embeddings"] = examples.items is not None
    if chosen["members"] is not None:
        if unfit := [kind for kind in chosen["members"] if not possible[kind]]:
            raise InputError(f"`members` has {unfit[0]!r}, which this data gives no features.")
        return chosen["members"]
    mixed = chosen["network"] == "embedding_mlp"
    # Boosting grows a tree for each class, and a forest's leaves hold every class.
    worthwhile = {"boosting": mixed and len(counts) <= 12, "linear": mixed}
    # With many examples of every class, the networks and boosting leave a forest nothing to add.
    worthwhile["forest"] = mixed and len(counts) <= 50 and counts.min() < 2_500
    return tuple(kind for kind in MEMBERS if possible[kind] and worthwhile.get(kind, True))


def _default_axis(given: Mapping[str, Any], num_classes: int) -> str:
    """Targets, unless the options ask for the paper's form or a batch cannot hold every class."""
    if given["correction"] != 1:
        return "targets"
    asks_for_paper = any(given[name] != unset for name, unset in _PAPER_OPTIONS.items())
    # A correction of the user's own would otherwise be made twice.
    corrected = bool(given["prior_correction"]) or given["prior"] != "counts"
    # In 0.1 this left the imbalance uncorrected, and programs count on that.
    corrected |= given["balanced_sampling"] is False and given["loss"] == "reflective"
    crowded = num_classes > given["batch_size"]
    return "inputs" if asks_for_paper or corrected or crowded else "targets"
