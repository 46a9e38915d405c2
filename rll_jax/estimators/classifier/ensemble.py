"""Cross-fitted members, blended and calibrated by the rows that each copy did not see."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import flax.linen as nn
import numpy as np
import threadpoolctl

from rll_jax.estimators import storage
from rll_jax.estimators.classifier import fitting, members
from rll_jax.estimators.classifier.job import Job, View
from rll_jax.evaluation.decisions import Blend
from rll_jax.preprocessing.inputs import Encoded
from rll_jax.preprocessing.scaling import Scaling

_OTHER_KINDS: dict[str, Any] = {
    "boosting": members.Boosting,
    "forest": members.Forest,
    "linear": members.Linear,
    "terms": members.LinearInTerms,
    "embeddings": members.LinearInEmbeddings,
}
_BATCH_CELLS = 1 << 20
# On fewer rows, scikit-learn's threads spend more time waiting for each other than they save.
_LEAST_ROWS_FOR_THREADS = 100_000


class Ensemble(NamedTuple):
    """Members of several kinds.

    Attributes:
        members: By kind. Each has a copy for every fold.
        blend: Their weights.
        scaling: Applied to every input.
        voters: The folds whose copies predict for new examples.
    """

    members: dict[str, Any]
    blend: Blend
    scaling: Scaling
    voters: np.ndarray

    @classmethod
    def fit(
        cls, job: Job, trainer: fitting.Trainer, scaling: Scaling
    ) -> tuple[Self, np.ndarray, fitting.History]:
        """Also returns [kinds, held, C] held-out scores, and the networks' history."""
        fitted: dict[str, Any] = {}
        history: fitting.History = []
        threads = None if len(job.labels) >= _LEAST_ROWS_FOR_THREADS else 1
        with threadpoolctl.threadpool_limits(threads):
            for kind in trainer.settings.members:
                if kind == "networks":
                    fitted[kind], history = trainer.side_by_side(job, scaling)
                else:
                    fitted[kind] = _OTHER_KINDS[kind].fit(job)
            scores = [job.held_scores(member) for member in fitted.values()]
            blend, _ = job.blend(scores)
        # Along time the first folds know only the distant past.
        sizes = np.array([len(fold.kept) for fold in job.folds])
        is_timed = not len(job.folds[-1].held)
        voters = np.flatnonzero(sizes >= 0.7 * is_timed * sizes.max())
        return cls(fitted, blend, scaling, voters), np.stack(scores), history

    def logits(self, view: View, folds: Sequence[int] | None = None) -> np.ndarray:
        """[N, C] for classes that are equally common, from some folds' copies or the voters'."""
        folds = self.voters.tolist() if folds is None else folds
        pairs = zip(self.blend.weights, self.members.values(), strict=True)
        start = np.tile(self.blend.bias, (len(view.values), 1))
        return sum((weight * x.scores(view, folds) for weight, x in pairs if weight), start)

    def logit_batches(self, examples: Encoded) -> Iterator[np.ndarray]:
        """Yields the same for encoded examples, a part at a time."""
        width = max(self.scaling.mean.size * np.prod(examples.values.shape[1:-1], dtype=int), 1)
        size = 1024 * int(np.clip(_BATCH_CELLS // 1024 // max(width, len(self.blend.bias)), 1, 16))
        for start in range(0, len(examples), size):
            yield self.logits(View.of(examples[start : start + size], self.scaling))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Named arrays for `from_arrays`."""
        parts = {k: x.variables if k == "networks" else x for k, x in self.members.items()}
        return storage.flatten(self._replace(members=parts), "ensemble")

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], kinds: Sequence[str], module: nn.Module, like: Any
    ) -> Self:
        """Undoes `to_arrays`. `like` gives the shapes of so many copies' variables."""
        read = functools.partial(storage.named_tuple, arrays)
        found: dict[str, Any] = {}
        for kind, prefix in ((kind, f"ensemble/members/{kind}") for kind in kinds):
            if kind == "networks":
                copies = next(len(x) for name, x in arrays.items() if name.startswith(prefix))
                variables = storage.unflatten(arrays, prefix, like((copies,)))
                found[kind] = fitting.Networks(module, variables)
            else:
                found[kind] = read(_OTHER_KINDS[kind], prefix)
        blend, scaling = read(Blend, "ensemble/blend"), read(Scaling, "ensemble/scaling")
        return cls(found, blend, scaling, arrays["ensemble/voters"])
