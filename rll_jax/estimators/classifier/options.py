"""The options of `Classifier` and of `Regressor`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from rll_jax import rules
from rll_jax.estimators.classifier import by_class
from rll_jax.estimators.pretrained import chosen
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.estimators.run import RunOptions
from rll_jax.models.classification.loss_names import LOSSES, LossFunction
from rll_jax.options import option

# In the order in which they are fitted and blended.
MEMBERS = ("networks", "boosting", "forest", "linear", "terms", "embeddings")
# What settings and saved models call a loss that is the user's own function.
OWN_LOSS = "function"

_LOSS = rules.Rule(
    f"one of {', '.join(LOSSES)}, or a function",
    lambda loss: callable(loss) or loss in LOSSES,
    saved=lambda loss: OWN_LOSS if callable(loss) else loss,
)
_REGRESSION_LOSS = _LOSS._replace(
    wanted="squared_error or a function", holds=lambda x: callable(x) or x == "squared_error"
)
_MEMBERS = rules.Rule(
    f"a list of some of {', '.join(MEMBERS)}",
    lambda x: bool(rules.listed(x)) and all(kind in MEMBERS for kind in rules.listed(x)),
    lambda x: tuple(kind for kind in MEMBERS if kind in rules.listed(x)),
)
_FOLDS = rules.number("0, or a whole number from 2", lambda x: rules.WHOLE.holds(x) and x != 1)
_NETWORK = rules.one_of(("cnn", "resnet", "embedding_mlp", "mlp", "module"))


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class SharedOptions(RunOptions):
    """One that is left as None is chosen from the training data."""

    encoder: str | os.PathLike[str] | Encoder | None = option(None, chosen.RULE)
    """A pretrained model that reads the photos, or a table's columns of text or of photos' file
    names: "auto", a name on the Hugging Face hub, or a folder. By default none, and nothing is
    downloaded."""
    tuned_blocks: int = option(0, rules.WHOLE)
    """How many of its last blocks to train further, for three passes. There is then one inner fold.
    It is slow on a CPU."""
    drop_columns: Sequence[str] | None = option(None, rules.COLUMNS)
    """A table's columns to leave out, by name or position."""
    categorical_columns: Sequence[str] | None = option(None, rules.COLUMNS)
    """Columns of categories, even if they look like numbers or identifiers."""
    text_columns: Sequence[str] | None = option(None, rules.COLUMNS)
    """Columns of free text. Those that mostly hold three words or more need no naming."""
    members: Sequence[str] | None = option(None, _MEMBERS)
    """The kinds of model to blend, from networks, boosting, forest, linear, terms, which is linear
    in words and large categories, and embeddings, which is linear in the encoder's vectors. By
    default all that suit the data."""
    module: Any = option(None, rules.NEVER_SAVED)
    """Your own Linen module, from a batch of standardised inputs to [B, outputs] logits. It may
    take a `train` keyword, use the "dropout" stream and keep batch statistics."""
    network: str | None = option(None, _NETWORK)
    """One of "cnn", "resnet", "mlp" and "embedding_mlp", which embeds each number first. By default
    tables get the last if they have inner folds. Colour images of 16 pixels or more get the ResNet,
    unless `channels` or `hidden` is given, and other images the CNN."""
    hidden: tuple[int, ...] | None = option(None, rules.ANY_WIDTHS)
    """The dense layers' widths. By default 128 in the CNN, none in the ResNet, and otherwise
    128,128, or 64,64 after embeddings of under 100,000 rows."""
    channels: tuple[int, ...] = option((10, 20), rules.ANY_WIDTHS)
    """The convolutions' widths. In the ResNet the default stands for 32,64,128."""
    dropout: float | None = option(None, rules.SHARE)
    """The dropout rate. By default 0.1 for images, but 0 in the ResNet and for tables."""
    augmentation: float | None = option(None, rules.NOT_NEGATIVE)
    """The strength of random shifts and, but for the ResNet, of turns and warps. By default 1 for
    images."""
    mirror: bool = option(False, rules.SWITCH)
    """Whether images are also learned with left and right swapped. It helps with most photos, and
    spoils labels that depend on the side, as those of digits and arrows do."""
    weight_decay: float | None = option(None, rules.NOT_NEGATIVE)
    """AdamW's decay of the kernels, with the same kind of default after embeddings."""
    epochs: int | None = option(None, rules.COUNT)
    """How long to train. A table's inner folds stop it, by default at 60 or sooner; else the
    default is at least 1,500 steps and three passes over the data, and for the ResNet 20 passes
    while that is under 5,000 steps."""
    steps_per_epoch: int | None = option(None, rules.COUNT)
    """By default about one pass over the data."""
    batch_size: int | None = option(None, rules.COUNT)
    """Examples per step. By default 64, and for a table's inner folds 128 or 256."""
    learning_rate: float = option(0.003, rules.POSITIVE)
    """Adam's step size. It is constant, and the parameters are averaged."""
    patience: int = option(5, rules.COUNT)
    """Stop after this many epochs with no better loss on held-out rows."""
    stop_runaway: bool = option(True, rules.SWITCH)
    """Whether a loss that grows a hundredfold stops training. NaN always does."""
    dtype: str = option("float32", rules.DTYPE)
    """What the network computes in: "float32", or "bfloat16" for a GPU or TPU. The parameters and
    the loss stay float32."""


@dataclasses.dataclass(eq=False, repr=False)
class ClassifierOptions(SharedOptions):
    """Those for classes, and for several labels."""

    loss: str | LossFunction = option("reflective", _LOSS)
    """One of "reflective", "cross_entropy", "logit_adjusted", "class_balanced", "focal" and "ldam",
    or your own function from [B, classes] logits and [B] class indices to [B] losses."""
    _: dataclasses.KW_ONLY
    prevalence: str | Mapping[Any, float] = option("equal", by_class.PREVALENCE)
    """How common the probabilities take the classes to be: "equal", as in "training", or shares by
    class, as in {"fraud": 0.01} or the text fraud:0.01."""
    costs: str | Mapping[Any, float] | None = option(None, by_class.RULE)
    """What it costs to miss an example, by class and in the same form; 1 for a class that is not
    named. Predictions then have the least expected cost, at the shares that `prevalence` gives or
    else at those of training."""
    min_precision: float | None = option(None, rules.UP_TO_1)
    """For two classes, the share of the alarms that must be right, for the class that is the rarer
    at those same shares. Predictions then find as much of it as they can."""
    alarm_rate: float | None = option(None, rules.TEST_SHARE)
    """For two classes, the share of all examples that are predicted to be of that rarer class."""
    inner_folds: int | None = option(None, _FOLDS)
    """How many copies of each member are trained, each without one fold; 0 is a lone network. By
    default 5, but 0 for images with no encoder, for over 200 classes, and with `module`,
    `network="mlp"`, `balanced_sampling`, `prior_correction`, `prior`, `feature_penalty` or
    `validation_share`, unless another option needs held-out predictions. Copies after the second
    are skipped once 2,500 rows of every class are held out."""
    over: str | None = option(None, rules.one_of(("inputs", "targets")))
    """What the reflective loss compares each example with: the batch's other "targets", which
    corrects for imbalance, or its other "inputs", as in the paper. By default targets, unless
    `alpha`, `form`, `adaptive`, `reflective_samples`, `floor`, a prior correction or
    `balanced_sampling=False` is given. Where there are more classes than a batch has rows, the
    targets are those of a `Memory`."""
    correction: float = option(1.0, rules.NOT_NEGATIVE)
    """Over targets, how far imbalance is corrected: 0 is not at all and 1 is in full."""
    alpha: float | None = option(None, rules.FROM_0_TO_1)
    """The reflective weight, from 0 to 1. By default 1 over targets, and 0.5 over inputs."""
    form: str = option("strong", rules.one_of(("strong", "weak")))
    """The reflective term's form, "strong" or "weak"."""
    adaptive: bool = option(False, rules.SWITCH)
    """Whether the reflective term applies only to examples whose input is ignored."""
    reflective_samples: int | None = option(None, rules.COUNT)
    """Draws per example for the reflective term; by default the whole batch."""
    floor: float | None = option(None, rules.NOT_NEGATIVE)
    """Added to each probability inside the reflective term. By default just enough to bound the
    loss; 0 is the published formula."""
    balanced_sampling: bool | None = option(None, rules.SWITCH)
    """Whether batches hold all classes equally often. By default they do for the built-in losses
    that do not correct for imbalance themselves."""
    least_per_batch: float | None = option(None, rules.NOT_NEGATIVE)
    """Otherwise, rare classes are repeated until an average batch has about this many of each. By
    default 2 for a full correction over targets, unless `balanced_sampling` is given, and else
    0. Where a batch cannot hold every class, a quarter of an equal share takes the place of 2."""
    prior_correction: float | None = option(None, rules.NOT_NEGATIVE)
    """Predictions are divided by the class prior to this power. By default up to 0.5 for resampled
    images and 0.25 for balanced tables while a class is tiny, else 0."""
    prior: str = option("counts", rules.one_of(("counts", "reflective")))
    """Where that prior comes from: "counts" of the training labels, or "reflective", the model's
    own mean prediction for the training inputs."""
    weight_penalty: float | None = option(None, rules.NOT_NEGATIVE)
    """The weight of the kernels' squared norm in the loss. By default it falls with the amount of
    data for the MLP on tables, and is otherwise 0."""
    feature_penalty: float | None = option(None, rules.NOT_NEGATIVE)
    """The weight of a group lasso that lets the MLP drop useless features, with a default like that
    of `weight_penalty`."""
    validation_share: float = option(0.0, rules.SHARE_OR_NONE)
    """The share of each class that a lone network holds out for early stopping. The default is
    none, as a rare class has none to spare."""


@dataclasses.dataclass(eq=False, repr=False)
class RegressorOptions(SharedOptions):
    """Those for a number."""

    correction: float = option(0.0, rules.FROM_0_TO_1)
    """From 0, which predicts the mean, to 1, which serves rare and common values equally. It acts
    after the fit, so `decide` can change it."""
    _: dataclasses.KW_ONLY
    loss: str | LossFunction = option("squared_error", _REGRESSION_LOSS)
    """What the networks are trained with: "squared_error", or your own function from [B] outputs
    and [B] standardised targets to [B] losses."""
    inner_folds: int | None = option(None, rules.whole(2))
    """How many copies of each member are trained, each without one fold. By default 5."""
    learning_rate: float = option(0.01, rules.POSITIVE)
    """Adam's step size. It is constant, and the parameters are averaged."""


def in_general(options: SharedOptions) -> ClassifierOptions:
    """The form in which the pipeline reads them, where a regressor's are some of a classifier's."""
    return options if isinstance(options, ClassifierOptions) else ClassifierOptions(**vars(options))
