"""A fitted classifier: it encodes examples, answers for them, and is saved."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from typing_extensions import override

from rll_jax import notes, rules
from rll_jax import options as option_fields
from rll_jax.errors import InputError, quoted
from rll_jax.estimators import storage
from rll_jax.estimators.classifier import policy
from rll_jax.estimators.classifier.baseline import Baseline
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.classes import Classes
from rll_jax.estimators.classifier.ensemble import Ensemble
from rll_jax.estimators.classifier.labels import Labels
from rll_jax.estimators.classifier.likelihood import Likelihood
from rll_jax.estimators.classifier.options import (
    ClassifierOptions,
    RegressorOptions,
    SharedOptions,
    in_general,
)
from rll_jax.estimators.classifier.recipe import NO_COLUMNS, Predictor
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.estimators.classifier.values import Values
from rll_jax.estimators.fitted import Fitted
from rll_jax.estimators.pretrained.chosen import Chosen
from rll_jax.evaluation.classification import rarest
from rll_jax.evaluation.spread import Spread
from rll_jax.preprocessing.inputs import Encoded, InputEncoder

_LIKELIHOODS = {kind.kind: kind for kind in (Classes, Labels, Values)}
# So many rows are explained at once, or fewer if their columns times the outputs are too many.
_EXPLAINED_ROWS = 4096
_EXPLAINED_CELLS = 1 << 22


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class FittedClassifier(Fitted[Any]):
    """All that a classifier has learned, of classes or of several labels.

    Attributes:
        inputs: What encodes its examples.
        likelihood: What its outputs stand for.
        counts: [C] the examples of each that it learned.
        real_shares: [C] how common each is in the world, after weights and `prevalence`.
        training_shares: [C] the same without `prevalence`.
        predictor: What gives those outputs.
        baseline: What new data is compared with. Earlier releases saved none.
        held_out: See `Classifier.held_out_`. It is never saved.
    """

    kind = "classifier"
    options_class: ClassVar[type[Any]] = ClassifierOptions

    settings: ClassifierSettings
    inputs: InputEncoder
    likelihood: Likelihood
    counts: np.ndarray
    real_shares: np.ndarray
    training_shares: np.ndarray
    predictor: Predictor
    baseline: Baseline | None
    held_out: pd.DataFrame | None = None

    @property
    @override
    def live_options(self) -> tuple[str, ...]:
        return (*super().live_options, "encoder") if self.settings.encoder else super().live_options

    @property
    def importances(self) -> np.ndarray | None:
        """Each column's share of the harm that shuffling them does, if they were weighed."""
        if self.predictor.importances is None:
            return None
        harms = np.maximum(self.predictor.importances, 0)
        return harms / (harms.sum() or 1)

    @property
    def rare(self) -> int:
        """The place of the class whose predictions are alarms. Of labels, it is one that occurs."""
        if isinstance(self.likelihood, Labels):
            return rarest(np.where(self.counts > 0, self.real_shares, 1))
        return rarest(self.real_shares)

    @property
    def threshold(self) -> Any:
        """See `Classifier.threshold_`."""
        return self.predictor.policy.threshold(self.rare)

    @property
    def to_real(self) -> np.ndarray | None:
        """[C] what turns `logit_batches` into those of the real chances, if anything does."""
        if not (self.predictor.is_calibrated and isinstance(self.likelihood, Classes)):
            return None
        return np.log(self.real_shares) - self.predictor.policy.shift

    def decided(self, changes: Mapping[str, Any]) -> Self:
        """The same model under other values of some of `policy.OPTIONS`.

        Raises:
            InputError: If they do not suit it.
        """
        given = option_fields.checked(policy.changed(self.options, changes))
        chosen, predictor = in_general(given), self.predictor
        if not predictor.is_calibrated:
            raise InputError(
                "A decision rests on held-out predictions, and a lone network has none. Fit with "
                "`inner_folds=5`."
            )
        likelihood, shares, summary = self.likelihood, self.training_shares, predictor.summary
        with notes.collect() as said:
            decision = likelihood.policy(chosen, shares, summary)
        if policy.needs_margins(chosen) and not summary and self.baseline is None:
            raise InputError(
                "This model was saved by an earlier release, and lacks the summary of held-out "
                "rows that `min_precision` and `alarm_rate` need. Fit it again, or replace that "
                "threshold: with `costs`, or in Python with min_precision=None."
            )
        real_shares = likelihood.real_shares(chosen, shares)
        scores = likelihood.rescored(predictor.scores, decision, summary, real_shares)
        return dataclasses.replace(
            self,
            options=given,
            real_shares=real_shares,
            predictor=dataclasses.replace(predictor, policy=decision, scores=scores),
            remarks=[*(x for x in self.remarks if not isinstance(x, notes.Decision)), *said],
        )

    def encode(self, X: Any) -> Encoded:
        """Checks a user's examples, and makes them ready for the methods below."""
        return self.completed(self.inputs.encode(X))

    def watched(self, X: Any) -> Encoded:
        """`encode`, with a warning if the examples are grossly unlike the training data."""
        examples = self.encode(X)
        if self.baseline is not None:
            self.baseline.warn(examples)
        return examples

    def completed(self, examples: Encoded) -> Encoded:
        """The same for examples that were encoded once for several models."""
        if self.settings.encoder is None:
            return examples
        return embedded(examples, self.inputs.pretrained, self.options)

    def logit_batches(self, examples: Encoded) -> Iterator[np.ndarray]:
        """Yields the [B, C] logits of the probabilities."""
        shift = self.predictor.policy.shift
        return (outputs + shift for outputs in self.predictor.output_batches(examples))

    def choices(self, examples: Encoded) -> np.ndarray:
        """The predictions: [N] places of classes, [N, L] ones for labels, or [N] numbers."""
        return np.concatenate([*map(self.predictor.policy.choose, self.logit_batches(examples))])

    def to_explain(self, examples: Encoded, label: Any = None) -> np.ndarray:
        """[N] the place of a label, or else of the output that is furthest over its threshold."""
        if label is None:
            return np.concatenate(
                [*map(self.predictor.policy.foremost, self.logit_batches(examples))]
            )
        classes = self.likelihood.names
        chosen = pd.Index(classes).get_indexer(np.full(len(examples), label))
        if chosen[0] < 0:
            raise InputError(f"{label!r} is none of the classes, {quoted(classes)}.")
        return chosen

    def explain(self, examples: Encoded, chosen: np.ndarray) -> pd.DataFrame:
        """See `Classifier.explain`, for the classes at [N] places."""
        if self.inputs.table is None or self.importances is None:
            raise InputError(NO_COLUMNS)
        cells = len(self.inputs.table.columns) * len(self.counts)
        size = min(_EXPLAINED_ROWS, 256 + _EXPLAINED_CELLS // cells)
        reasons = [
            self.predictor.reasons(examples[rows], chosen[rows], self.likelihood)
            for rows in (slice(start, start + size) for start in range(0, len(examples), size))
        ]
        return pd.DataFrame(np.concatenate(reasons), columns=list(self.inputs.table.columns))

    @override
    def export(self) -> tuple[dict[str, Any], storage.Arrays]:
        classes, pretrained = self.likelihood.names, self.inputs.pretrained
        plain_classes = classes.astype(np.int64) if classes.dtype.kind in "mM" else classes
        config, arrays = self.predictor.export()
        config |= {
            "recipe": self.predictor.name,
            "settings": dataclasses.asdict(self.settings),
            "inputs": self.inputs.to_json(),
            "classes": plain_classes.tolist(),
            "classes_dtype": classes.dtype.str,
            "class_frequencies": self.likelihood.frequencies,
            "likelihood": {"kind": self.likelihood.kind, **self.likelihood.to_json()},
            "baseline": self.baseline and self.baseline.to_json(),
            "encoder": pretrained and pretrained.to_json(),
        }
        tuned = pretrained.tuned if pretrained else {}
        return config, {
            **arrays,
            **tuned,
            "class_counts": self.counts,
            "real_shares": self.real_shares,
            "training_shares": self.training_shares,
        }

    @classmethod
    @override
    def restore(
        cls, options: SharedOptions, config: Mapping[str, Any], arrays: storage.Arrays
    ) -> Self:
        settings = ClassifierSettings(**storage.with_tuples(config["settings"]))
        if settings.network == "module" and options.module is None:
            raise InputError(
                f"This {cls.kind} was trained with your own module, and code is not stored: open "
                "it with rll_jax.load(folder, module=...)."
            )
        inputs = InputEncoder.from_json(config["inputs"], Chosen.restore(config, arrays))
        classes = np.array(config["classes"], config["classes_dtype"])
        counts = arrays["class_counts"]
        frequencies, saved = np.array(config["class_frequencies"]), config["likelihood"]
        likelihood = _LIKELIHOODS[saved["kind"]].from_json(classes, frequencies, saved)
        blank = Blueprint(settings, likelihood, counts, inputs, options.module)
        return cls(
            options=options,
            settings=settings,
            inputs=inputs,
            likelihood=likelihood,
            counts=counts,
            real_shares=arrays["real_shares"],
            training_shares=arrays["training_shares"],
            baseline=config["baseline"] and Baseline.from_json(config["baseline"]),
            predictor=_predictor_class(config["recipe"]).restore(config, arrays, blank),
        )


class FittedRegressor(FittedClassifier):
    """The same for a number, which has a distribution too."""

    kind = "regressor"
    options_class = RegressorOptions

    @property
    @override
    def resolved(self) -> dict[str, Any]:
        return option_fields.among(super().resolved, SharedOptions) | {
            "loss": self.settings.loss,
            "inner_folds": self.settings.inner_folds,
        }

    @property
    @override
    def unused(self) -> dict[str, str]:
        return option_fields.among(super().unused, SharedOptions)

    def means(self, examples: Encoded) -> np.ndarray:
        """[N] with no correction."""
        return self.likelihood.watched_scores(np.concatenate([*self.logit_batches(examples)]))

    def quantiles(self, means: np.ndarray, levels: Any) -> np.ndarray:
        """See `Regressor.predict_quantiles`."""
        wanted = [rules.FROM_0_TO_1.check("quantiles", level) for level in rules.listed(levels)]
        return Spread.from_arrays(self.predictor.summary).quantiles(means, np.array(wanted))

    def exceedance(self, means: np.ndarray, value: Any) -> np.ndarray:
        """See `Regressor.exceedance`."""
        limits = np.asarray(value)
        if (
            limits.dtype.kind not in "iuf"
            or np.isnan(limits).any()
            or limits.shape not in ((), means.shape)
        ):
            raise InputError(f"`value` must be a number, or one for each of {len(means):,} rows.")
        limits = np.broadcast_to(limits.astype(float), means.shape)
        return Spread.from_arrays(self.predictor.summary).exceedance(means, limits)


def _predictor_class(name: str) -> type[Predictor]:
    if name == Ensemble.name:
        return Ensemble
    from rll_jax.estimators.classifier.lone import Network  # Only this one needs JAX at once.

    return Network


def embedded(examples: Encoded, pretrained: Chosen, options: SharedOptions) -> Encoded:
    """Has a pretrained model read the examples' texts or photos."""
    assert examples.items is not None
    vectors = pretrained.embed(examples.items.ravel(), options).reshape(len(examples), -1)
    inputs = dataclasses.replace(examples.encoder, pretrained=pretrained)
    values = vectors if inputs.takes_photos else examples.values
    return dataclasses.replace(examples, encoder=inputs, values=values, embeddings=vectors)
