"""`Classifier`'s settings: its options with every default filled in, which are saved."""

import dataclasses

from rll_jax.models.classification.loss_names import REBALANCING_LOSSES

# The options that only the paper's form of the reflective loss has.
PAPER_OPTIONS = ("alpha", "form", "adaptive", "reflective_samples", "floor")
# Those that only a network has a use for, and those that the tuning of an encoder shares.
_OF_NETWORKS = (
    "module",
    "network",
    "hidden",
    "dropout",
    "epochs",
    "steps_per_epoch",
    "learning_rate",
    "patience",
    "weight_penalty",
    "weight_decay",
    "feature_penalty",
)
_OF_TRAINING = (
    "loss",
    "over",
    "correction",
    *PAPER_OPTIONS,
    "batch_size",
    "balanced_sampling",
    "least_per_batch",
    "stop_runaway",
    "dtype",
)


@dataclasses.dataclass(frozen=True)
class ClassifierSettings:
    """See `ClassifierOptions`. A default here is what models that were saved without it had."""

    loss: str
    network: str
    hidden: tuple[int, ...]
    channels: tuple[int, ...]
    dropout: float
    alpha: float
    form: str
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
    over: str = "inputs"
    correction: float = 1.0
    least_per_batch: float = 0.0
    inner_folds: int = 0
    members: tuple[str, ...] = ("networks",)
    weight_decay: float = 0.0
    encoder: str | None = None
    tuned_blocks: int = 0
    mirror: bool = False

    @property
    def uses_loss(self) -> bool:
        """Whether a network is trained, or an encoder tuned."""
        return "networks" in self.members or bool(self.tuned_blocks and self.encoder)

    def unused(self) -> dict[str, str]:
        """Why each setting that has no effect has none."""
        reasons: dict[str, str] = {}
        if self.loss != "reflective":
            names = ("over", "correction", *PAPER_OPTIONS)
            reasons |= dict.fromkeys(names, "the loss is not the reflective one")
        if self.network not in ("cnn", "resnet"):
            reasons["channels"] = "the network has no convolutions"
        if self.encoder is None:
            reasons["encoder"] = "no member reads photos or a column of `text_columns`"
            reasons["tuned_blocks"] = "no `encoder` is used"
        if self.network == "module":
            reasons |= dict.fromkeys(("hidden", "dropout"), "the network is your own module")
        if self.balanced_sampling:
            reasons["least_per_batch"] = "the batches are balanced"
        if self.loss in REBALANCING_LOSSES:
            reasons["least_per_batch"] = "the loss corrects by the training counts"
        if not self.prior_correction:
            reasons["prior"] = "`prior_correction` is 0"
        if not self.validation_share and not self.inner_folds:
            reasons["patience"] = "`validation_share` is 0"
        if self.inner_folds and self.validation_share:
            reasons["validation_share"] = "`inner_folds` does its job"
        if self.inner_folds and self.prior_correction:
            reasons["prior_correction"] = "`inner_folds` does its job"
        if "networks" not in self.members:
            idle = _OF_NETWORKS if self.uses_loss else (*_OF_NETWORKS, *_OF_TRAINING)
            reasons |= dict.fromkeys(idle, "no network is among the `members`")
        return reasons
