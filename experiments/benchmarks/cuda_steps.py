"""The steps that `cuda` compiles, each with arguments of a real size."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from rll_jax import Classifier, ImageModel, TopicModel, training
from rll_jax.estimators.classifier import lone, trainer, tuning
from rll_jax.estimators.classifier.folded import View
from rll_jax.estimators.images import fitted as fitted_images
from rll_jax.estimators.pretrained import photos, texts
from rll_jax.estimators.topics import settings as topic_settings
from rll_jax.evaluation import importance, perplexity
from rll_jax.models.classification import networks, objective, tree_lookup, tree_steps
from rll_jax.models.classification.tree_walk import Walk
from rll_jax.models.encoders.bert import Bert, Tokens
from rll_jax.models.encoders.vit import VisionTransformer
from rll_jax.training import loop

from .. import workloads

# The sizes of all-MiniLM-L6-v2 and of dinov2-small.
_ENCODERS: dict[str, tuple[Any, Any, Callable[[int], Any]]] = {
    "texts": (
        Bert(30_522, 512, 384, 6, 12, 1536),
        texts,
        lambda rows: Tokens(*np.zeros((3, rows, 256), np.int32)),
    ),
    "photos": (
        VisionTransformer(14, 384, 12, 6, 1536),
        photos,
        lambda rows: np.zeros((rows, 224, 224, 3), np.uint8),
    ),
}


class Step(NamedTuple):
    """A function and its arguments. Training takes a state, a batch and a key."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def _training(step: training.Step, state: Any, batch: Any) -> Step:
    function = functools.partial(inspect.unwrap(loop.program(False)), step)
    return Step("training", function, (state, batch, jax.random.key(0)))


def _called(name: str, module: Any, function: str, static: int, action: Callable[[], Any]) -> Step:
    """The step that an action takes through a jitted function, with so many static arguments."""
    arguments = workloads.first_call(module, function, action)
    plain = inspect.unwrap(getattr(module, function))
    return Step(name, functools.partial(plain, *arguments[:static]), arguments[static:])


def _of_estimator(workload: workloads.Workload) -> Iterator[Step]:
    step, state, batches = workload.training()
    yield _training(step, state, next(iter(batches(0))))
    data = workload.data(max(2 * workload.batch_size, 512))
    X = data["X"]
    with workloads.untrained():
        fit = functools.cache(workload.fit)
        kind = workload.estimator()
        if isinstance(kind, TopicModel):
            for name, module, function, static, method in (
                ("proportions", topic_settings, "_proportions", 1, fit().transform),
                ("perplexity", perplexity, "_score", 3, fit().evaluate),
            ):
                action = functools.partial(method, X, times=data["times"])
                yield _called(name, module, function, static, action)
        elif isinstance(kind, ImageModel):
            yield _called("codes", fitted_images, "_summarise", 1, lambda: fit().transform(X))
            yield _called("scores", importance, "_log_weights", 2, lambda: fit().score_samples(X))
        elif X.ndim > 2:
            yield _called("predictions", lone, "apply", 1, lambda: fit().predict(X))
        else:  # An untrained member has no weight in the blend, and would not be asked.
            model = fit().fitted_
            view = View.of(model.encode(X), model.predictor.scaling)
            action = functools.partial(model.predictor.members["networks"].scores, view, range(5))
            yield _called("predictions", trainer, "apply_copies", 1, action)


def _of_trees() -> Iterator[Step]:
    data = workloads.WORKLOADS["table"].data(0)
    model = Classifier(members=["boosting", "forest"], inner_folds=2).fit(**data)
    boosted, forest = (x.trees for x in vars(model.fitted_.predictor)["members"].values())
    walk, rows = Walk.of(forest), data["X"].astype(np.float32)
    sums = functools.partial(inspect.unwrap(tree_steps.sums), depth=walk.depth)
    yield Step("walk", sums, (tree_steps.Packed.of(walk), np.uint32(walk.roots), rows[:256]))
    lookup = tree_lookup.Lookup.of(boosted)
    assert lookup is not None
    action = functools.partial(lookup.tables[0].sums, lookup.passed(rows[:2048]))
    yield _called("bits", tree_lookup, "_any_bits", 0, action)
    yield _called("leaves", tree_lookup, "_sum_of_first_leaves", 0, action)


def _of_encoder(reads: str) -> Iterator[Step]:
    encoder, source, batch_of = _ENCODERS[reads]
    params = jax.eval_shape(encoder.init, jax.random.key(0), batch_of(1))["params"]
    embed = functools.partial(inspect.unwrap(vars(source)["_apply"]), encoder)
    yield Step("vectors", embed, (params, batch_of(64)))

    names = [f"block_{encoder.depth - k}" for k in (1, 2)]
    head = {
        "Dense_0": {"kernel": np.zeros((384, 10), np.float32), "bias": np.zeros(10, np.float32)}
    }
    tuned = {"blocks": {name: params.pop(name) for name in names}, "head": head}
    loss = objective.ClassificationObjective(networks.MLP(10, ()), over="targets")
    optimizer, counts = optax.adam(1e-4), np.ones(10, np.float32)
    model_state = params, objective.ModelState({}, counts)
    state = training.TrainState(
        np.int32(0), tuned, model_state, jax.eval_shape(optimizer.init, tuned)
    )
    batch = objective.Batch([(batch_of(32), np.ones(32, bool))], np.zeros(32, np.int32))
    step = training.gradient_step(tuning.Objective(encoder, 384, loss), optimizer)
    yield _training(step, state, batch)


STEPS: dict[str, Callable[[], Iterator[Step]]] = {
    **{name: functools.partial(_of_estimator, x) for name, x in workloads.WORKLOADS.items()},
    "trees": _of_trees,
    **{reads: functools.partial(_of_encoder, reads) for reads in _ENCODERS},
}
