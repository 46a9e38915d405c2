"""A classifier for imbalanced tables and images."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import flax.linen as nn
import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rll_jax.errors import InputError, quoted
from rll_jax.estimators import storage
from rll_jax.estimators.base import Arrays, Estimator
from rll_jax.estimators.classifier import columns, fitted, fitting, policy, preparing, tuning
from rll_jax.estimators.classifier.ensemble import Ensemble
from rll_jax.estimators.classifier.job import View
from rll_jax.estimators.classifier.settings import OWN_LOSS, RULES, ClassifierSettings
from rll_jax.estimators.pretrained.chosen import Chosen
from rll_jax.estimators.pretrained.encoder import Encoder
from rll_jax.evaluation.classification import Answers
from rll_jax.io import cells, names
from rll_jax.models.classification.objective import LossFunction
from rll_jax.preprocessing import inputs
from rll_jax.preprocessing.features import Kinds

_EXPLAINED_ROWS = 4096
_NO_COLUMNS = (
    f"Columns are weighed only for a table of up to {columns.MOST_COLUMNS:,} that was fitted with "
    "`inner_folds`."
)


class Classifier(ClassifierMixin, Estimator):
    """A classifier for rare classes, which by default aims at balanced accuracy.

    A table gets networks, trees and linear models, each trained once for every inner fold. The rows
    that a copy did not see weigh the members, calibrate them and set any threshold. Images get one
    network.

    `X` is a table (a dense or sparse [N, F] matrix, or a data frame of pandas, polars or Arrow,
    with gaps, text and dates allowed) or images ([N, H, W] or [N, H, W, C], uint8 or floats in
    [0, 1]). With an `encoder` it may be photos of any sizes, as paths, Pillow images or arrays. A
    setting left as None is chosen from the training data, and `settings_` shows what it became.

    Args:
        loss: "reflective", "cross_entropy", "logit_adjusted", "class_balanced", "focal", "ldam",
            or your own function from [B, classes] logits and [B] class indices to [B] losses.
        prevalence: How common the probabilities take the classes to be: "equal", as in "training",
            or shares by class, as in {"fraud": 0.01} or the text fraud:0.01.
        costs: What it costs to miss an example, by class and in the same form; 1 for a class that
            is not named. Predictions then have the least expected cost, at the shares that
            `prevalence` gives or else at those of training.
        min_precision: For two classes, the share of the alarms for the rarer that must be right, at
            those same shares. Predictions then find as much of it as they can.
        encoder: A pretrained model that reads the photos, or a table's columns of text or of
            photos' file names: "auto", a name on the Hugging Face hub, or a folder. By default
            none, and nothing is downloaded.
        tuned_blocks: How many of its last blocks to train further, for three passes. There is then
            one inner fold. It is slow on a CPU.
        drop_columns: A table's columns to leave out, by name or position.
        categorical_columns: Columns of categories, even if they look like numbers or identifiers.
        text_columns: Columns of free text. Those that mostly hold three words or more need no
            naming.
        members: The kinds of model to blend, from networks, boosting, forest, linear, terms,
            which is linear in words and large categories, and embeddings, which is linear in the
            encoder's vectors. By default all that suit the data.
        inner_folds: How many copies of each member are trained, each without one fold; 0 is a lone
            network. By default 5, but 0 for images with no encoder, for over 200 classes, and with
            `module`, `network="mlp"`, `balanced_sampling`, `prior_correction`, `prior`,
            `feature_penalty` or `validation_share`, unless another option needs held-out
            predictions. Copies after the second are skipped once 2,500 rows of every class are held
            out.
        over: What the reflective loss compares each example with: the batch's other "targets",
            which corrects for imbalance, or its other "inputs", as in the paper. By default
            targets, unless `alpha`, `form`, `adaptive`, `reflective_samples`, `floor`, a prior
            correction or `balanced_sampling=False` is given, or a batch cannot hold every class.
        correction: Over targets, how far imbalance is corrected: 0 is not at all and 1 is in full.
        module: Your own Linen module, from a batch of standardised inputs to [B, classes] logits.
            It may take a `train` keyword, use the "dropout" stream and keep batch statistics.
        network: "cnn", "resnet", "mlp" or "embedding_mlp", which embeds each number first. By
            default tables get the last if they have inner folds. Colour images of 16 pixels or more
            get the ResNet, unless `channels` or `hidden` is given, and other images the CNN.
        hidden: The dense layers' widths. By default 128 in the CNN, none in the ResNet, and
            otherwise 128,128, or 64,64 after embeddings of under 100,000 rows.
        channels: The convolutions' widths. In the ResNet the default stands for 32,64,128.
        dropout: The dropout rate. By default 0.1 for images, but 0 in the ResNet and for tables.
        alpha: The reflective weight, from 0 to 1. By default 1 over targets, and 0.5 over inputs.
        form: The reflective term's form, "strong" or "weak".
        adaptive: Whether the reflective term applies only to examples whose input is ignored.
        reflective_samples: Draws per example for the reflective term; by default the whole batch.
        floor: Added to each probability inside the reflective term. By default just enough to
            bound the loss; 0 is the published formula.
        balanced_sampling: Whether batches hold all classes equally often. By default they do for
            the built-in losses that do not correct for imbalance themselves.
        least_per_batch: Otherwise, rare classes are repeated until an average batch has about this
            many of each. By default 2 for a full correction over targets, unless
            `balanced_sampling` is given, and else 0.
        prior_correction: Predictions are divided by the class prior to this power. By default up
            to 0.5 for resampled images and 0.25 for balanced tables while a class is tiny, else 0.
        prior: Where that prior comes from: "counts" of the training labels, or "reflective", the
            model's own mean prediction for the training inputs.
        augmentation: The strength of random shifts and, but for the ResNet, of turns and warps.
            By default 1 for images.
        mirror: Whether images are also learned with left and right swapped. It helps with most
            photos, and spoils labels that depend on the side, as those of digits and arrows do.
        weight_penalty: The weight of the kernels' squared norm in the loss. By default it falls
            with the amount of data for the MLP on tables, and is otherwise 0.
        weight_decay: AdamW's decay of the kernels, with the same kind of default after embeddings.
        feature_penalty: The weight of a group lasso that lets the MLP drop useless features, with
            a default like that of `weight_penalty`.
        epochs: How long to train. A table's inner folds stop it, by default at 60 or sooner; else
            the default is at least 1,500 steps and three passes over the data, and for the ResNet
            20 passes while that is under 5,000 steps.
        steps_per_epoch: By default about one pass over the data.
        batch_size: Examples per step. By default 64, and for a table's inner folds 128 or 256.
        learning_rate: Adam's step size. It is constant, and the parameters are averaged.
        validation_share: The share of each class that a lone network holds out for early stopping.
            The default is none, as a rare class has none to spare.
        patience: Stop after this many epochs with no better loss on held-out rows.
        stop_runaway: Whether a loss that grows a hundredfold stops training. NaN always does.
        dtype: What the network computes in: "float32", or "bfloat16" for a GPU or TPU. The
            parameters and the loss stay float32.
        workdir: A folder for checkpoints and TensorBoard events. Fitting again resumes from it.
        progress: Whether to show a progress bar; by default on a terminal or in a notebook.
        random_state: The seed.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        class_counts_: Training examples per class.
        validation_scores_: The scores of the held-out predictions, named as in metrics.json; empty
            for a lone network. The blend and any threshold were chosen on them too.
        member_scores_: For each kind of member, its "weight", its "log_loss" alone, and the blend's
            "log_loss_without" and "log_loss_with" it, on the same rows at the training prevalence.
        settings_: The training settings, with the defaults filled in.
        history_: The loss and metrics of each epoch.
        notes_: What was filled in or left out of a table.
    """

    _kind, _rules, _code_option = "classifier", RULES, "module"

    def __init__(
        self,
        loss: str | LossFunction = "reflective",
        *,
        prevalence: str | Mapping[Any, float] = "equal",
        costs: str | Mapping[Any, float] | None = None,
        min_precision: float | None = None,
        encoder: str | os.PathLike[str] | Encoder | None = None,
        tuned_blocks: int = 0,
        drop_columns: Sequence[str] | None = None,
        categorical_columns: Sequence[str] | None = None,
        text_columns: Sequence[str] | None = None,
        members: Sequence[str] | None = None,
        inner_folds: int | None = None,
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
        mirror: bool = False,
        weight_penalty: float | None = None,
        weight_decay: float | None = None,
        feature_penalty: float | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        batch_size: int | None = None,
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
        self.prevalence = prevalence
        self.costs = costs
        self.min_precision = min_precision
        self.encoder = encoder
        self.tuned_blocks = tuned_blocks
        self.drop_columns = drop_columns
        self.categorical_columns = categorical_columns
        self.text_columns = text_columns
        self.members = members
        self.inner_folds = inner_folds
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
        self.mirror = mirror
        self.weight_penalty = weight_penalty
        self.weight_decay = weight_decay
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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, times: Any = None
    ) -> Self:
        """Trains on examples and their labels.

        Args:
            X: A table or images.
            y: [N] labels.
            sample_weight: [N] how much each example counts beside the others.
            groups: [N] such as customers. No inner fold is scored on a group that it learned.
            times: [N] dates or numbers. Each inner fold is scored on rows later than it learned.

        Raises:
            InputError: If the data or a setting cannot be used.
            DivergenceError: If the loss turns NaN or runs away.
        """
        with self._fitting() as options:
            data = preparing.prepare(options, X, y, sample_weight, groups, times)
            encoder, seed = data.examples.encoder, options["random_state"]
            options["inner_folds"] = data.inner_folds
            settings = ClassifierSettings.resolve(options, data.counts, data.examples)
            module = settings.build(data.counts, encoder, self.module)
            run = dataclasses.asdict(settings)
            run |= {"module": self.module, "random_state": seed}
            del run["encoder"]  # Its weights are a part of the data, wherever they lie.
            if callable(self.loss):
                run["loss"] = fitting.describe(self.loss, settings.batch_size, len(data.classes))
            with self._claim(run, *data.identity) as folder:
                own_loss = self.loss if callable(self.loss) else None
                trainer = fitting.Trainer(
                    settings, module, seed, own_loss, folder, self.progress, data.examples.rest
                )
                if settings.encoder:
                    data = self._with_embeddings(data, trainer)
                encoder = data.examples.encoder
                found, self.history_ = fitted.fit(data, trainer, options)
            self._set_fitted(settings, encoder, data.classes, data.counts, found)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[N, classes] probabilities, for classes as common as `prevalence` says."""
        return np.concatenate([special.softmax(x, axis=1) for x in self._logit_batches(X)])

    def predict(self, X: Any) -> np.ndarray:
        """Each example's likeliest label, or the one that `costs` or `min_precision` calls for."""
        best = np.concatenate([self._fitted.choose(logits) for logits in self._logit_batches(X)])
        return self.classes_[best]

    def explain(self, X: Any, label: Any = None) -> pd.DataFrame:
        """Why each row of a table gets its prediction, with a column for each training column.

        A value is how far the log-odds of the predicted class, or of `label`, would fall if that
        cell held the training rows' median, their commonest category, or no text. The values need
        not add up.

        Raises:
            InputError: If the model has no `feature_importances_`.
        """
        check_is_fitted(self)
        model, usual, table = self.network_, self._fitted.usual, self.preprocessor_.table
        if usual is None or table is None or not isinstance(model, Ensemble):
            raise InputError(_NO_COLUMNS)
        frame = cells.as_frame(X)
        examples, parts = self._encoded(X if frame is None else frame), []
        for start in range(0, len(examples), _EXPLAINED_ROWS):
            part = examples[start : start + _EXPLAINED_ROWS]
            labels = self.predict(part) if label is None else np.full(len(part), label)
            chosen = pd.Index(self.classes_).get_indexer(labels)
            if chosen[0] < 0:
                raise InputError(f"{label!r} is none of the classes, {quoted(self.classes_)}.")
            parts.append(columns.reasons(model, View.of(part, model.scaling), chosen, usual, table))
        index = None if frame is None else frame.index
        return pd.DataFrame(np.concatenate(parts), index, list(table.columns))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of what shuffling the columns in turn costs the held-out rows."""
        check_is_fitted(self)
        if self._fitted.importances is None:
            raise AttributeError(_NO_COLUMNS)
        harms = np.maximum(self._fitted.importances, 0)
        return harms / (harms.sum() or 1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the examples whose label is predicted."""
        return super().score(X, inputs.as_labels(y), sample_weight)

    def input_use(self, X: Any, y: Any) -> np.ndarray:
        """`rll_jax.input_use` among these examples, in nats; NaN for a label that is no class."""
        return Answers.of(self._logit_batches(X), inputs.as_labels(y), self.classes_).input_use

    def _logit_batches(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        return self._fitted.logit_batches(self._encoded(X))

    def _encoded(self, X: Any) -> inputs.Encoded:
        examples, pretrained = self.preprocessor_.encode(X), self.preprocessor_.pretrained
        return self._embedded(examples, pretrained) if self.settings_["encoder"] else examples

    def _embedded(self, examples: inputs.Encoded, pretrained: Chosen) -> inputs.Encoded:
        if examples.embeddings is not None and examples.encoder.pretrained is pretrained:
            return examples
        assert examples.items is not None
        vectors = pretrained.embed(examples.items.ravel(), vars(self)).reshape(len(examples), -1)
        encoder = dataclasses.replace(examples.encoder, pretrained=pretrained)
        values = vectors if encoder.takes_photos else examples.values
        return dataclasses.replace(examples, encoder=encoder, values=values, embeddings=vectors)

    def _with_embeddings(
        self, data: preparing.TrainingData, trainer: fitting.Trainer
    ) -> preparing.TrainingData:
        pretrained = data.examples.encoder.pretrained
        data = data._replace(examples=self._embedded(data.examples, pretrained))
        if not trainer.settings.tuned_blocks:
            return data
        blocks = tuning.tuned(pretrained.model(), data, trainer)
        pretrained = dataclasses.replace(pretrained, tuned=blocks)
        return data._replace(examples=self._embedded(data.examples, pretrained))

    def _set_fitted(
        self,
        settings: ClassifierSettings,
        encoder: inputs.InputEncoder,
        classes: np.ndarray,
        counts: np.ndarray,
        found: fitted.Fitted,
    ) -> None:
        self._fitted, self.network_ = found, found.model
        self.validation_scores_, self.member_scores_ = found.scores, found.member_scores
        self.preprocessor_, self.classes_, self.class_counts_ = encoder, classes, counts
        self.settings_ = dataclasses.asdict(settings)
        table = encoder.table
        self.n_features_in_ = len(table.columns) if table else int(np.prod(encoder.shape))
        self.__dict__.pop("feature_names_in_", None)
        if table and not names.are_positional(table.columns):
            self.feature_names_in_ = np.array(table.columns, object)

    def _plain_params(self) -> dict[str, Any]:
        plain = {"loss": OWN_LOSS} if callable(self.loss) else {}
        for name in (*policy.OPTIONS, "members", *Kinds._fields):
            if (value := getattr(self, name)) is not None:
                plain[name] = RULES[name].check(name, value)
        return super()._plain_params() | plain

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
        more, arrays = self._fitted.export()
        if pretrained := self.preprocessor_.pretrained:
            more, arrays = more | {"encoder": pretrained.to_json()}, arrays | pretrained.tuned
        return config | more, arrays | {"class_counts": self.class_counts_}

    def _restore(self, config: Mapping[str, Any], arrays: Arrays) -> None:
        settings = ClassifierSettings(**storage.with_tuples(config["settings"]))
        if settings.network == "module" and self.module is None:
            raise InputError(
                "This classifier was trained with your own module, and code is not stored: open "
                "it with rll_jax.load(folder, module=...)."
            )
        encoder = inputs.InputEncoder.from_json(config["inputs"], Chosen.restore(config, arrays))
        classes = np.array(config["classes"], config["classes_dtype"])
        counts = arrays["class_counts"]
        module = settings.build(counts, encoder, self.module)
        found = fitted.Fitted.restore(config, arrays, settings, module, encoder.shape)
        self._set_fitted(settings, encoder, classes, counts, found)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.input_tags.sparse = True
        return tags
