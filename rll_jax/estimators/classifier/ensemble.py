"""Cross-fitted members, blended and calibrated by the rows that each copy did not see."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import threadpoolctl
from typing_extensions import override

from rll_jax.estimators import storage
from rll_jax.estimators.classifier import columns
from rll_jax.estimators.classifier.blueprint import Blueprint
from rll_jax.estimators.classifier.folded import Folded, Member, View
from rll_jax.estimators.classifier.likelihood import Likelihood
from rll_jax.estimators.classifier.members import LinearInTerms
from rll_jax.estimators.classifier.options import ClassifierOptions
from rll_jax.estimators.classifier.policy import HeldOut
from rll_jax.estimators.classifier.recipe import (
    MOST_WEIGHED_COLUMNS,
    Predictor,
    Recipe,
    Schedule,
    Trained,
)
from rll_jax.estimators.classifier.training_data import TrainingData
from rll_jax.evaluation.decisions import Blend
from rll_jax.evaluation.rivalry import Rivalry
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.scaling import Scaling

if TYPE_CHECKING:
    from rll_jax.estimators.classifier.trainer import Trainer

_BATCH_CELLS = 1 << 20
_LEAST_ROWS_SIDE_BY_SIDE = 4096
# Of the held-out rows times the outputs. Beyond it, common classes are scored on a sample.
_MOST_HELD_CELLS = 400_000
_LEAST_HELD_ROWS = 20_000
# On fewer rows, scikit-learn's threads spend more time waiting for each other than they save.
_LEAST_ROWS_FOR_THREADS = 100_000
# An interruption waits for the trees that grow in the background, so they must be quick.
_MOST_ROWS_IN_BACKGROUND = 20_000
# Along time, a copy that learned a smaller share of the rows knows only the distant past.
_LEAST_SHARE_LEARNED = 0.7


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Ensemble(Predictor):
    """Members of several kinds.

    Attributes:
        members: By kind.
        blend: Their weights.
        rivalry: What follows the blend, for several labels.
        scaling: Applied to every input.
        voters: The folds whose copies predict for new examples.
        usual: See `columns.usual_row`, if the columns were weighed.
    """

    name = "ensemble"
    is_calibrated = True

    members: dict[str, Member]
    blend: Blend
    scaling: Scaling
    voters: np.ndarray
    usual: np.ndarray | None = None
    rivalry: Rivalry | None = None

    def outputs(self, view: View, folds: Sequence[int] | None = None) -> np.ndarray:
        """[N, C] from some folds' copies, or else the voters'."""
        return self._finished(self._blended(view, folds))

    def _finished(self, blended: np.ndarray) -> np.ndarray:
        return self.rivalry(blended) if self.rivalry else blended

    def _blended(self, view: View, folds: Sequence[int] | None = None) -> np.ndarray:
        folds = self.voters.tolist() if folds is None else folds
        start = np.zeros((len(view.values), 1)) + self.blend.bias
        parts = [functools.partial(x.scores, view, folds) for _, x in self._weighted()]
        are_many = len(start) >= _LEAST_ROWS_SIDE_BY_SIDE and len(parts) > 1
        scores = _side_by_side(parts) if are_many else [part() for part in parts]
        return sum(
            (weight * x for (weight, _), x in zip(self._weighted(), scores, strict=True)), start
        )

    def _weighted(self) -> list[tuple[Any, Member]]:
        pairs = zip(self.blend.weights, self.members.values(), strict=True)
        return [(weight, member) for weight, member in pairs if weight.any()]

    def batch_rows(self, examples: Encoded) -> int:
        """How many examples to predict for at once."""
        features = self.scaling.mean.size * math.prod(examples.values.shape[1:-1])
        width = max(features, len(self.blend.bias))
        return 1024 * min(max(_BATCH_CELLS // 1024 // width, 1), 32)

    @override
    def output_batches(self, examples: Encoded) -> Iterator[np.ndarray]:
        size = self.batch_rows(examples)
        for start in range(0, len(examples), size):
            yield self.outputs(View.of(examples[start : start + size], self.scaling))

    @override
    def reasons(self, examples: Encoded, chosen: np.ndarray, likelihood: Likelihood) -> np.ndarray:
        if self.usual is None or (table := examples.encoder.table) is None:
            return super().reasons(examples, chosen, likelihood)
        view, folds = View.of(examples, self.scaling), self.voters.tolist()
        usual, outputs = columns.usual_columns(self.usual, view, table), self._blended(view)
        changed = np.tile(outputs, (usual.columns, 1, 1))
        for weight, member in self._weighted():
            changed += weight * member.changes(view, usual, folds)
        as_is = likelihood.evidence(self._finished(outputs), chosen)
        falls = np.zeros((len(chosen), len(table.columns)))
        for place, its_outputs in zip(np.unique(table.sources), changed, strict=True):
            falls[:, place] = as_is - likelihood.evidence(self._finished(its_outputs), chosen)
        return falls

    @override
    def term_weights(self) -> np.ndarray | None:
        for weight, member in self._weighted():
            if isinstance(member, LinearInTerms):
                return weight * member.mean(self.voters.tolist())[0]
        return None

    @override
    def export(self) -> tuple[dict[str, Any], storage.Arrays]:
        arrays = {
            "ensemble/blend/weights": self.blend.weights,
            "ensemble/blend/bias": self.blend.bias,
            "ensemble/voters": self.voters,
            **storage.under("ensemble/scaling", self.scaling.to_arrays()),
            **storage.under("held_out/policy", self.policy.to_arrays()),
        }
        for kind, member in self.members.items():
            arrays |= storage.under(f"ensemble/members/{kind}", member.to_arrays())
        if self.importances is not None and self.usual is not None:
            arrays |= {"held_out/importances": self.importances, "held_out/usual": self.usual}
        if self.rivalry:
            arrays["ensemble/rivalry/offsets"] = self.rivalry.offsets
            arrays["ensemble/rivalry/weights"] = self.rivalry.weights
        arrays |= storage.under("held_out/summary", self.summary)
        return {"scores": self.scores, "member_scores": self.member_scores}, arrays

    @classmethod
    @override
    def restore(cls, config: Mapping[str, Any], arrays: storage.Arrays, blank: Blueprint) -> Self:
        members = {}
        for kind in blank.settings.members:
            its_arrays = storage.within(f"ensemble/members/{kind}", arrays)
            members[kind] = blank.likelihood.members[kind].from_arrays(its_arrays, blank)
        rivalry = storage.within("ensemble/rivalry", arrays)
        return cls(
            rivalry=Rivalry(rivalry["offsets"], rivalry["weights"]) if rivalry else None,
            summary=storage.within("held_out/summary", arrays),
            members=members,
            blend=Blend(arrays["ensemble/blend/weights"], arrays["ensemble/blend/bias"]),
            voters=arrays["ensemble/voters"],
            scaling=Scaling.from_arrays(storage.within("ensemble/scaling", arrays)),
            policy=blank.likelihood.policy_class.from_arrays(
                storage.within("held_out/policy", arrays)
            ),
            importances=arrays.get("held_out/importances"),
            usual=arrays.get("held_out/usual"),
            scores=config["scores"],
            member_scores=config["member_scores"],
        )


class EnsembleRecipe(Recipe):
    """Trains every member once for each fold."""

    guesses_prior = False

    def schedule(self, options: ClassifierOptions, data: TrainingData) -> Schedule:
        """A table gets short epochs, since the held-out rows stop its training."""
        if data.examples.encoder.image_shape is not None:
            return super().schedule(options, data)
        batch_size = options.batch_size or (128 if data.size < 10_000 else 256)
        one_pass = data.steps_per_pass(batch_size)
        steps = options.steps_per_epoch or int(np.clip(0.8 * one_pass, 25, 400))
        return Schedule(batch_size, steps, options.epochs or max(60, math.ceil(one_pass / 400)))

    @override
    def fit(self, options: ClassifierOptions, data: TrainingData, trainer: Trainer) -> Trained:
        likelihood, table = data.likelihood, data.examples.encoder.table
        likelihood.policy(options, data.shares, {})  # A fault in it should not wait for training.
        most_held = max(_MOST_HELD_CELLS // len(data.counts), _LEAST_HELD_ROWS)
        folded = Folded.of(data, self.folds, trainer).with_few_held(most_held)
        threads = None if len(data.targets) >= _LEAST_ROWS_FOR_THREADS else 1
        with threadpoolctl.threadpool_limits(threads):
            members, scores = self._members(folded)
            blend, loss = folded.blend([*scores.values()])
        blended = blend(np.stack([*scores.values()]))
        rivalry = likelihood.rivalry(HeldOut(blended, folded.held_targets, folded.held_weights))
        outputs = rivalry(blended) if rivalry else blended
        held_out = HeldOut(outputs, folded.held_targets, folded.held_weights)
        summary = likelihood.summary(held_out)
        policy = likelihood.policy(options, data.shares, summary)
        real_shares = likelihood.real_shares(options, data.shares)
        ensemble = Ensemble(
            members=members,
            blend=blend,
            rivalry=rivalry,
            scaling=folded.scaling,
            voters=self._voters(),
            policy=policy,
            summary=summary,
            scores=likelihood.scores(policy, held_out, real_shares),
            member_scores=_member_scores(folded, scores, blend, loss),
        )
        if table and len(table.needed) <= MOST_WEIGHED_COLUMNS:
            importances = columns.importances(ensemble.outputs, folded, table)
            usual = columns.usual_row(folded, table)
            ensemble = dataclasses.replace(ensemble, importances=importances, usual=usual)
        history = [epoch for member in members.values() for epoch in member.history]
        return Trained(ensemble, history, *self._all_outputs(ensemble, folded, outputs))

    def _members(self, folded: Folded) -> tuple[dict[str, Member], dict[str, np.ndarray]]:
        """Each with its `held_scores`. A small table's trees grow while its networks train."""
        names = self.members
        is_small = "networks" in names and len(folded.data.targets) <= _MOST_ROWS_IN_BACKGROUND
        aside = [name for name in names if is_small and name in ("boosting", "forest")]

        def scored(name: str) -> tuple[Member, np.ndarray]:
            member = self.known.get(name) or folded.data.likelihood.members[name].fit(folded)
            return member, folded.held_scores(member)

        def scored_aside(name: str) -> tuple[Member, np.ndarray]:
            with threadpoolctl.threadpool_limits(1, "openmp"):  # Each thread has its own limit.
                return scored(name)

        with concurrent.futures.ThreadPoolExecutor() as pool:
            trees = pool.map(scored_aside, aside)
            done = {name: scored(name) for name in names if name not in aside}
            done |= zip(aside, trees, strict=True)
        return {x: done[x][0] for x in names}, {x: done[x][1] for x in names}

    def _all_outputs(
        self, ensemble: Ensemble, folded: Folded, held_outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Trained`. The outputs of `folded.held`, which may be a sample, are known."""
        count, size = len(folded.data.targets), ensemble.batch_rows(folded.data.examples)
        outputs = np.zeros((count, len(ensemble.blend.bias)), np.float32)
        copies = np.full(count, -1)
        for number, fold in enumerate(self.folds):
            copies[fold.held] = number
        is_held, copies = copies >= 0, copies % len(self.folds)  # The last copy serves the others.
        outputs[folded.held], copies[folded.held] = held_outputs, -1
        for number in range(len(self.folds)):
            rows = np.flatnonzero(copies == number)
            for start in range(0, len(rows), size):
                some = rows[start : start + size]
                outputs[some] = ensemble.outputs(folded.view.take(some), [number])
        return outputs, is_held

    def _voters(self) -> np.ndarray:
        sizes = np.array([len(fold.kept) for fold in self.folds])
        is_along_time = not len(self.folds[-1].held)
        least = _LEAST_SHARE_LEARNED * sizes.max() if is_along_time else 0
        return np.flatnonzero(sizes >= least)


def _side_by_side(parts: Sequence[Callable[[], np.ndarray]]) -> list[np.ndarray]:
    """No member fills the cores. The first, any network, stays under the caller's JAX settings."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        others = [pool.submit(part) for part in parts[1:]]
        return [parts[0](), *(future.result() for future in others)]


def _member_scores(
    folded: Folded, scores: Mapping[str, np.ndarray], blend: Blend, loss: float
) -> dict[str, dict[str, float]]:
    """See `Classifier.member_scores_`. `loss` is that of the whole blend."""
    by_kind, name = {}, folded.data.likelihood.loss_name
    for (kind, its_scores), weight in zip(scores.items(), blend.weights, strict=True):
        others = [x for other, x in scores.items() if other != kind] or [np.zeros_like(its_scores)]
        by_kind[kind] = {
            "weight": float(weight.mean()),
            name: folded.blend([its_scores])[1],
            f"{name}_without": folded.blend(others)[1],
            f"{name}_with": loss,
        }
    return by_kind
