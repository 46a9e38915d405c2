"""A neural classifier for imbalanced tables and images."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators import storage
from rll_jax.estimators.base import Arrays, Estimator
from rll_jax.estimators.classifier import fitting
from rll_jax.estimators.classifier.settings import OWN_LOSS, RULES, ClassifierSettings
from rll_jax.evaluation.classification import Answers
from rll_jax.io import names
from rll_jax.models.classification.objective import LossFunction
from rll_jax.preprocessing import inputs
from rll_jax.preprocessing.scaling import Scaling


class Classifier(ClassifierMixin, Estimator):
    """A neural classifier that aims at balanced accuracy, however rare some classes are.

    `X` is a table (a dense or sparse [N, F] matrix, or a data frame of pandas, polars or Arrow,
    with gaps, text and dates allowed) or images ([N, H, W] or [N, H, W, C], uint8 or floats in
    [0, 1]). A setting left as None is chosen from the training data, and `settings_` shows what it
    became.

    Args:
        loss: "reflective", "cross_entropy", "logit_adjusted", "class_balanced", "focal", "ldam",
            or your own function from [B, classes] logits and [B] class indices to [B] losses.
        over: What the reflective loss compares each example with: the batch's other "targets",
            which corrects for imbalance, or its other "inputs", as in the paper. By default
            targets, unless `alpha`, `form`, `adaptive`, `reflective_samples`, `floor` or a prior
            correction is given, or there are more classes than `batch_size`.
        correction: Over targets, how far imbalance is corrected: 0 is not at all and 1 is in full.
        module: Your own Linen module, from a batch of standardised inputs to [B, classes] logits.
            It may take a `train` keyword, use the "dropout" stream and keep batch statistics.
        network: "cnn" or "mlp". By default images get the CNN and tables the MLP.
        hidden: The dense layers' widths. By default 128 in the CNN, and 128,128 in the MLP.
        channels: The CNN's convolutions' widths.
        dropout: The dropout rate. By default 0.1 for images and 0 for tables.
        alpha: The reflective weight, from 0 to 1. By default 1 over targets, and 0.5 over inputs.
        form: The reflective term's form, "strong" or "weak".
        adaptive: Whether the reflective term applies only to examples whose input is ignored.
        reflective_samples: Draws per example for the reflective term; by default the whole batch.
        floor: Added to each probability inside the reflective term. By default just enough to
            bound the loss; 0 is the published formula.
        balanced_sampling: Whether batches hold all classes equally often. By default they do for
            the built-in losses that do not correct for imbalance themselves.
        least_per_batch: Otherwise, rare classes are repeated until an average batch has about this
            many of each. By default 2 over targets, unless `balanced_sampling` is given, else 0.
        prior_correction: Predictions are divided by the class prior to this power. By default up
            to 0.5 for resampled images and 0.25 for balanced tables while a class is tiny, else 0.
        prior: Where that prior comes from: "counts" of the training labels, or "reflective", the
            model's own mean prediction for the training inputs.
        augmentation: The strength of random shifts, turns and warps. By default 1 for images.
        weight_penalty: The weight of the kernels' squared norm in the loss. By default it falls
            with the amount of data for tables, and is 0 for images.
        feature_penalty: The weight of a group lasso that lets the MLP drop useless features, with
            the same kind of default.
        epochs: How long to train. By default at least 1,500 steps and three passes over the data.
        steps_per_epoch: By default one pass over the data, and at least 50.
        batch_size: Examples per step.
        learning_rate: Adam's step size. It is constant, and the parameters are averaged.
        validation_share: The share of each class to hold out for early stopping. The default is
            none, as a rare class has none to spare.
        patience: With validation, stop after this many epochs with no better balanced loss.
        stop_runaway: Whether a loss that grows a hundredfold stops training. NaN always does.
        dtype: What the network computes in: "float32", or "bfloat16" for a GPU or TPU. The
            parameters and the loss stay float32.
        workdir: A folder for checkpoints and TensorBoard events. Fitting again resumes from it.
        progress: Whether to show a progress bar; by default on a terminal or in a notebook.
        random_state: The seed.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        class_counts_: Training examples per class.
        settings_: The training settings, with the defaults filled in.
        history_: The loss and metrics of each epoch.
        notes_: What was filled in or left out of a table.
    """

    _kind, _rules, _code_option = "classifier", RULES, "module"

    def __init__(
        self,
        loss: str | LossFunction = "reflective",
        *,
        over: str | None = None,
        correction: float = 1.0,
        module: nn.Module | None = None,
        network: str | None = None,
        hidden: tuple[int, ...] | None = None,
        channels: tuple[int, ...] = (10, 20),
        dropout: float | None = None,
        alpha: float | None = None,
        form: str = "strong",
        adaptive: bool = False,
        reflective_samples: int | None = None,
        floor: float | None = None,
        balanced_sampling: bool | None = None,
        least_per_batch: float | None = None,
        prior_correction: float | None = None,
        prior: str = "counts",
        augmentation: float | None = None,
        weight_penalty: float | None = None,
        feature_penalty: float | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        batch_size: int = 64,
        learning_rate: float = 0.003,
        validation_share: float = 0.0,
        patience: int = 5,
        stop_runaway: bool = True,
        dtype: str = "float32",
        workdir: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.loss = loss
        self.over = over
        self.correction = correction
        self.module = module
        self.network = network
        self.hidden = hidden
        self.channels = channels
        self.dropout = dropout
        self.alpha = alpha
        self.form = form
        self.adaptive = adaptive
        self.reflective_samples = reflective_samples
        self.floor = floor
        self.balanced_sampling = balanced_sampling
        self.least_per_batch = least_per_batch
        self.prior_correction = prior_correction
        self.prior = prior
        self.augmentation = augmentation
        self.weight_penalty = weight_penalty
        self.feature_penalty = feature_penalty
        self.epochs = epochs
        self.steps_per_epoch = steps_per_epoch
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_share = validation_share
        self.patience = patience
        self.stop_runaway = stop_runaway
        self.dtype = dtype
        self.workdir = workdir
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on examples and their labels.

        Raises:
            InputError: If the data or a setting cannot be used.
            DivergenceError: If the loss turns NaN or runs away.
        """
        with self._fitting() as options:
            # A module of the user's may count on the width of its input.
            encoded = inputs.fit_encode(X, flag_empty=self.module is None)
            notes.add(*encoded.notes)
            encoder, values, seed = encoded.encoder, encoded.values, options["random_state"]
            classes, labels = inputs.encode_labels(y, values.shape[0])
            counts = np.bincount(labels)
            settings = ClassifierSettings.resolve(options, counts, encoder.shape)
            if encoder.table is None:
                scaling = Scaling.of_images(values)
            else:
                scaling = Scaling.of_table(values, encoder.table.numeric)
            module = settings.build(len(classes), self.module)
            run = dataclasses.asdict(settings)
            run |= {"loss": self.loss, "module": self.module, "random_state": seed}
            with self._claim(run, values, labels) as folder:
                self.network_, self.history_ = fitting.fit(
                    settings,
                    module,
                    scaling,
                    values,
                    labels,
                    seed=seed,
                    own_loss=self.loss if callable(self.loss) else None,
                    workdir=folder,
                    progress=self.progress,
                )
            self._set_fitted(settings, encoder, classes, counts)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[N, classes] probabilities. By default they treat all classes as equally common."""
        return np.concatenate([special.softmax(x, axis=1) for x in self._logit_batches(X)])

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each example."""
        best = np.concatenate([logits.argmax(axis=1) for logits in self._logit_batches(X)])
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the examples whose label is predicted."""
        return super().score(X, inputs.as_labels(y), sample_weight)

    def input_use(self, X: Any, y: Any) -> np.ndarray:
        """`rll_jax.input_use` among these examples, in nats; NaN for a label that is no class."""
        return Answers.of(self._logit_batches(X), inputs.as_labels(y), self.classes_).input_use

    def _logit_batches(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        return self.network_.logit_batches(self.preprocessor_.encode(X).values)

    def _set_fitted(
        self,
        settings: ClassifierSettings,
        encoder: inputs.InputEncoder,
        classes: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        self.preprocessor_, self.classes_, self.class_counts_ = encoder, classes, counts
        self.settings_ = dataclasses.asdict(settings)
        table = encoder.table
        self.n_features_in_ = len(table.columns) if table else int(np.prod(encoder.shape))
        self.__dict__.pop("feature_names_in_", None)
        if table and not names.are_positional(table.columns):
            self.feature_names_in_ = np.array(table.columns, object)

    def _plain_params(self) -> dict[str, Any]:
        return super()._plain_params() | ({"loss": OWN_LOSS} if callable(self.loss) else {})

    def _unused_options(self) -> dict[str, str]:
        return ClassifierSettings(**self.settings_).unused()

    def _export(self) -> tuple[dict[str, Any], Arrays]:
        are_times = self.classes_.dtype.kind in "mM"
        config = {
            "settings": self.settings_,
            "inputs": self.preprocessor_.to_json(),
            "classes": (self.classes_.astype(np.int64) if are_times else self.classes_).tolist(),
            "classes_dtype": self.classes_.dtype.str,
        }
        return config, {
            **storage.flatten(self.network_.variables, "variables"),
            **storage.flatten(self.network_.scaling, "scaling"),
            "offsets": np.asarray(self.network_.offsets),
            "class_counts": self.class_counts_,
        }

    def _restore(self, config: Mapping[str, Any], arrays: Arrays) -> None:
        settings = ClassifierSettings(**storage.with_tuples(config["settings"]))
        if settings.network == "module" and self.module is None:
            raise InputError(
                "This classifier was trained with your own module, and code is not stored: open "
                "it with rll_jax.load(folder, module=...)."
            )
        encoder = inputs.InputEncoder.from_json(config["inputs"])
        classes = np.array(config["classes"], config["classes_dtype"])
        module = settings.build(len(classes), self.module)
        like = jax.eval_shape(
            functools.partial(fitting.initialise, module),
            jax.random.key(0),
            np.zeros((2, *encoder.shape), np.float32),
        )
        scaling = Scaling(*(arrays[f"scaling/{name}"] for name in Scaling._fields))
        variables = storage.unflatten(arrays, "variables", like)
        self.network_ = fitting.Network(module, variables, scaling, arrays["offsets"])
        self._set_fitted(settings, encoder, classes, arrays["class_counts"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.input_tags.sparse = True
        return tags
