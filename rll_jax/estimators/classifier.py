"""A neural classifier for imbalanced tables and images."""

import dataclasses
import functools
import os
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from rll_jax import losses
from rll_jax.data import tables
from rll_jax.data.scaling import Scaling
from rll_jax.errors import InputError
from rll_jax.estimators import classifier_recipe, seeds, storage
from rll_jax.estimators.classifier_inputs import Inputs, check_inputs, encode_labels
from rll_jax.estimators.classifier_recipe import Recipe
from rll_jax.training import workdir as workdirs


class Classifier(ClassifierMixin, BaseEstimator):
    """A neural classifier that aims at balanced accuracy, however rare some classes are.

    `X` is a table (an [N, F] array or a data frame, with gaps and text columns allowed) or images
    ([N, H, W] or [N, H, W, C], uint8 or floats in [0, 1]). A setting left as None is chosen from
    the training data, and `settings_` shows what it became.

    Args:
        loss: "reflective", "cross_entropy", "logit_adjusted", "class_balanced", "focal" or "ldam".
        module: Your own Linen module, from a batch of standardised inputs to [B, classes] logits.
            It may take a `train` keyword, use the "dropout" stream and keep batch statistics.
        network: "cnn" or "mlp". By default images get the CNN and tables the MLP.
        hidden: The dense layers' widths. By default 128 in the CNN, and 128,128 in the MLP.
        channels: The CNN's convolutions' widths.
        dropout: The dropout rate. By default 0.1 for images and 0 for tables.
        alpha: The reflective weight, from 0 to 1.
        form: The reflective term's form, "strong" or "weak".
        adaptive: Whether the reflective term applies only to examples whose input is ignored.
        reflective_samples: Draws per example for the reflective term; by default the whole batch.
        floor: Added to each probability inside the reflective term. By default just enough to
            bound the loss; 0 is the published formula.
        balanced_sampling: Whether batches hold all classes equally often. By default they do,
            except with the logit-adjusted and class-balanced losses, which rebalance themselves.
        prior_correction: Predictions are divided by the class prior to this power. By default 0
            without balanced sampling; with it, up to 0.5 (tables: 0.25) while a class is tiny.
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

    def __init__(
        self,
        loss: str = "reflective",
        *,
        module: nn.Module | None = None,
        network: str | None = None,
        hidden: tuple[int, ...] | None = None,
        channels: tuple[int, ...] = (10, 20),
        dropout: float | None = None,
        alpha: float = 0.5,
        form: str = "strong",
        adaptive: bool = False,
        reflective_samples: int | None = None,
        floor: float | None = None,
        balanced_sampling: bool | None = None,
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
        checked, seed = check_inputs(X), seeds.resolve(self.random_state)
        classes, labels = encode_labels(y, len(checked))
        inputs = Inputs.fit(checked)
        encoded, counts = inputs.encode(checked, None), np.bincount(labels)
        recipe = Recipe.resolve(self.get_params(deep=False), counts, inputs.shape)
        if inputs.encoder is None:
            scaling = Scaling.of_images(encoded)
        else:
            scaling = Scaling.of_table(encoded, inputs.encoder.numeric)
        module = recipe.build(len(classes), self.module)
        run = {**dataclasses.asdict(recipe), "module": self.module, "random_state": seed}
        with workdirs.claim(self.workdir, run, encoded, labels):
            self._variables, self._offsets, self.history_ = classifier_recipe.fit_network(
                recipe,
                module,
                scaling,
                encoded,
                labels,
                seed=seed,
                workdir=self.workdir,
                progress=self.progress,
            )
        self._adopt(recipe, inputs, scaling, classes, counts)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[N, classes] probabilities. By default they treat all classes as equally common."""
        return special.softmax(self._logits(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each example."""
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]

    def input_use(self, X: Any, y: Any) -> np.ndarray:
        """`rll_jax.input_use` among these examples, in nats; NaN for a label that is no class."""
        logits = self._logits(X)
        labels = pd.Index(self.classes_).get_indexer(column_or_1d(y))
        if len(labels) != len(logits):
            raise InputError(f"X has {len(logits):,} rows but y has {len(labels):,} labels.")
        return np.asarray(jax.jit(losses.input_use)(logits, labels))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model for `rll_jax.load`, replacing any model in the folder."""
        check_is_fitted(self)
        params = self.get_params(deep=False)
        for name in ("module", "workdir", "progress"):
            del params[name]
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None
        config = {
            "params": params,
            "settings": self.settings_,
            "inputs": self._inputs.to_json(),
            "classes": self.classes_.tolist(),
            "classes_dtype": self.classes_.dtype.str,
            "history": self.history_,
        }
        arrays = {
            **storage.flatten(self._variables, "variables"),
            **storage.flatten(self._scaling, "scaling"),
            "offsets": self._offsets,
            "class_counts": self.class_counts_,
        }
        storage.write(folder, "classifier", config, arrays)

    @classmethod
    def _from_saved(cls, saved: storage.Saved, *, module: nn.Module | None) -> Self:
        config, arrays = saved.config, saved.arrays
        params, settings = (storage.with_tuples(config[part]) for part in ("params", "settings"))
        recipe, inputs = Recipe(**settings), Inputs.from_json(config["inputs"])
        if recipe.network == "module" and module is None:
            raise InputError(
                "This classifier was trained with your own module, and code is not stored: open "
                "it with rll_jax.load(folder, module=...)."
            )
        self = cls(**params, module=module)
        scaling = Scaling(*(arrays[f"scaling/{name}"] for name in Scaling._fields))
        classes = np.array(config["classes"], config["classes_dtype"])
        self._adopt(recipe, inputs, scaling, classes, arrays["class_counts"])
        like = jax.eval_shape(
            functools.partial(classifier_recipe.initialise, self._module),
            jax.random.key(0),
            np.zeros((2, *inputs.shape), np.float32),
        )
        self._variables = storage.unflatten(arrays, "variables", like)
        self._offsets, self.history_ = arrays["offsets"], config["history"]
        return self

    def _adopt(
        self,
        recipe: Recipe,
        inputs: Inputs,
        scaling: Scaling,
        classes: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        """Sets the attributes that fitting and loading derive in the same way."""
        self._inputs, self._scaling = inputs, scaling
        self._module = recipe.build(len(classes), self.module)
        self.classes_, self.class_counts_ = classes, counts
        self.settings_ = dataclasses.asdict(recipe)
        table = inputs.encoder
        self.notes_ = table.notes if table else ()
        self.n_features_in_ = len(table.columns) if table else int(np.prod(inputs.shape))
        self.__dict__.pop("feature_names_in_", None)
        if table and not tables.are_positional(table.columns):
            self.feature_names_in_ = np.array(table.columns, object)

    def _logits(self, X: Any, notes: list[str] | None = None) -> np.ndarray:
        check_is_fitted(self)
        encoded = self._inputs.encode(check_inputs(X), notes)
        raw = classifier_recipe.predict_logits(
            self._module, self._variables, self._scaling, encoded
        )
        return raw + self._offsets

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags
