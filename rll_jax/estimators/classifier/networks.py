"""The member of an ensemble that is a network."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from typing_extensions import override

from rll_jax import lazy
from rll_jax.estimators import storage
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.folded import Folded, Member, Usual, View, has_values
from rll_jax.models.classification.ramps import with_ramps

jax = lazy.Module("jax")

_MOST_VALIDATION_ROWS = 10_000
# Of the rows, times the copies, times the weights of one. NumPy takes some 20 ms for so many.
_FEW_PRODUCTS = 2e8


@dataclasses.dataclass(frozen=True)
class Networks(Member):
    """A network, with variables whose first axis is the fold."""

    blueprint: Blueprint
    variables: dict[str, Any]
    history: Sequence[dict[str, float]] = ()

    can_read = staticmethod(has_values)

    @classmethod
    def fit(cls, folded: Folded) -> Self:
        """Trains all the copies side by side, until their held-out predictions stop improving."""
        from rll_jax.models.classification.objective import Batch

        data, trainer, values = folded.data, folded.trainer, folded.view.values
        own = trainer.module if trainer.settings.network == "module" else None
        blueprint = Blueprint(
            trainer.settings, data.likelihood, data.counts, data.examples.encoder, own
        )
        judges = folded.with_few_held(_MOST_VALIDATION_ROWS)
        learned = [fold.kept for fold in folded.folds]
        draws = trainer.drawing(data.training_set(values, folded.scaling.__call__), learned)

        def batches(epoch: int) -> Iterator[Batch]:
            for window, rows in draws(epoch):
                yield Batch(window.values[rows], window.targets[rows])

        def validate(variables: Any) -> dict[str, float]:
            scores = judges.held_scores(cls(blueprint, variables))
            blend, loss = judges.blend([scores])
            targets = data.targets[judges.held]
            return data.likelihood.epoch_scores(blend(scores[None]), targets) | {"loss": loss}

        totals = np.array([data.totals(rows) for rows in learned])
        totals[totals == 0] = 1  # Some losses take their logarithms.
        sample = values[trainer.rows_for_start(len(values))]
        return cls(blueprint, *trainer.train(sample, totals, batches, validate))

    @property
    def module(self) -> Any:
        """The Linen module."""
        return self.blueprint.module()

    @override
    def scores(self, view: View, folds: Sequence[int]) -> np.ndarray:
        weights = sum(kernel[0].size for kernel, _ in self._layers)
        if self._layers and len(view.values) * len(folds) * weights <= _FEW_PRODUCTS:
            return np.mean([*self._in_numpy(view.values, folds)], 0)
        from rll_jax.estimators.classifier.trainer import apply_copies, predictions

        if (key := tuple(folds)) not in self._on_device:
            self._on_device[key] = jax.device_put(self._copies(list(folds)))
        outputs = functools.partial(apply_copies, self.module, self._on_device[key])
        return predictions(outputs, view.values).mean(1)

    @override
    def changes(self, view: View, usual: Usual, folds: Sequence[int]) -> np.ndarray:
        """A user's module can only be run whole, once for each column."""
        if self.blueprint.settings.network in ("mlp", "embedding_mlp"):
            return np.mean([self._layer_changes(view.values, usual, k) for k in folds], 0)
        changed = (
            view._replace(values=np.where(usual.of_values == column, usual.values, view.values))
            for column in range(usual.columns)
        )
        return np.array([self.scores(x, folds) for x in changed]) - self.scores(view, folds)

    def _layer_changes(self, values: np.ndarray, usual: Usual, fold: int) -> np.ndarray:
        """The first layer is linear, so only a column's own part of it need be computed again."""
        from rll_jax.estimators.classifier.trainer import apply, predictions

        mlp, variables, sources = self.module, self._copies(fold), usual.of_values
        params, inputs = variables["params"], np.vstack([usual.values, values], dtype=np.float32)
        if self.blueprint.has_ramps:
            inputs = with_ramps(inputs, mlp.embedded, variables["knots"]["at"])
            sources = np.append(sources, np.tile(sources[list(mlp.embedded)], mlp.pieces))
            mlp, params = mlp.mlp, params["mlp"]
        kernel, moves = params["Dense_0"]["kernel"], (inputs[:1] - inputs[1:]).T.copy()
        sums = inputs[1:] @ kernel
        # With this in its place, the module takes the first layer's sums as its input.
        passing = params["Dense_0"] | {"kernel": np.eye(kernel.shape[1], dtype=np.float32)}
        later = functools.partial(
            apply, mlp, jax.device_put({"params": params | {"Dense_0": passing}})
        )
        owned = (np.flatnonzero(sources == column) for column in range(usual.columns))
        changed = [predictions(later, sums + moves[its].T @ kernel[its]) for its in owned]
        return np.array(changed) - predictions(later, sums)

    def _in_numpy(self, values: np.ndarray, folds: Sequence[int]) -> Iterator[np.ndarray]:
        """Each copy's [N, C] for a few rows, sooner than XLA would have compiled, or even woken."""
        inputs = with_ramps(values, self.blueprint.ramps()[0], self.variables["knots"]["at"][0])
        *hidden, (kernel, bias) = self._layers
        for fold in folds:
            x = inputs
            for its_kernel, its_bias in hidden:
                x = np.maximum(x @ its_kernel[fold] + its_bias[fold], 0)
            yield x @ kernel[fold] + bias[fold]

    @functools.cached_property
    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The kernels and biases of the usual network for tables. Any other has none."""
        if not self.blueprint.has_ramps or self.blueprint.settings.dtype != "float32":
            return []
        params = self.variables["params"]["mlp"]
        layers = (params[f"Dense_{depth}"] for depth in range(len(params)))
        return [(np.asarray(x["kernel"], float), np.asarray(x["bias"])) for x in layers]

    def _copies(self, folds: int | list[int]) -> dict[str, Any]:
        return jax.tree.map(lambda x: x[folds], self.variables)

    @functools.cached_property
    def _on_device(self) -> dict[tuple[int, ...], Any]:
        """The `_copies` that have predicted, by their folds."""
        return {}

    @override
    def to_arrays(self) -> storage.Arrays:
        return storage.within("variables", storage.flatten(self.variables, "variables"))

    @classmethod
    @override
    def from_arrays(cls, arrays: storage.Arrays, blank: Blueprint) -> Self:
        copies = len(next(iter(arrays.values())))
        variables = blank.variables(storage.under("variables", arrays), "variables", (copies,))
        return cls(blank, variables)
