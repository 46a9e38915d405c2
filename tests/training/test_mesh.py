"""Four virtual devices need a flag before JAX starts, so these checks run in a child process."""

import functools
import os
import subprocess
import sys

import jax
import numpy as np
import optax
from jax.sharding import PartitionSpec

import rll_jax
from rll_jax import training
from rll_jax.models.classification import networks
from rll_jax.models.classification import objective as classification
from rll_jax.training.mesh import data_mesh

RNG = np.random.default_rng(0)
KEY = jax.random.key(0)
LABELS = RNG.integers(3, size=8)
WHERE = np.array([0, 0, 1, 1, 1, 0, 1, 1], bool)  # The first device holds only padding.


def general_loss(logits, labels, where, *, axis_name=None, **options):
    def log_prob(row, label):
        return jax.nn.log_softmax(row)[label]

    reflected, pairs = rll_jax.pairwise_log_likelihood(
        log_prob, logits, labels, where=where, axis_name=axis_name, exclude_self=True, **options
    )
    own = jax.vmap(log_prob)(logits, labels)
    return rll_jax.reflective_loss(own, reflected, where=where, reflected_where=pairs)


def class_loss(logits, labels, where, **options):
    return rll_jax.reflective_cross_entropy(logits, labels, where=where, **options)


def other_losses(outputs, labels, where, **options):
    options, targets = {"where": where, **options}, jax.nn.one_hot(labels, 3)
    return (
        rll_jax.reflective_sigmoid_cross_entropy(outputs, targets, **options).sum(1)
        + rll_jax.reflective_squared_error(jax.nn.tanh(outputs), targets, scale=1.0, **options)
        + rll_jax.code_contrast(outputs + targets, outputs, targets, **options)
    )


def check_shard_map():
    draws = {"reflective_samples": 3, "key": KEY}
    cases = [(class_loss, x) for x in ({}, {"form": "weak"}, draws, {"over": "targets"})]
    cases += [(other_losses, {})]
    for loss, options in [*cases, (general_loss, {}), (general_loss, draws)]:
        whole = functools.partial(loss, **options)
        split = jax.shard_map(
            functools.partial(whole, axis_name="data"),
            mesh=data_mesh(),
            in_specs=PartitionSpec("data"),
            out_specs=PartitionSpec("data"),
        )
        programs = [
            jax.jit(jax.value_and_grad(lambda x, f=f: f(x, LABELS, WHERE) @ np.arange(8.0)))
            for f in (whole, split)
        ]
        for scale in (1, 200):
            logits = scale * RNG.normal(size=(8, 3))
            for one, four in zip(*(program(logits) for program in programs), strict=True):
                np.testing.assert_allclose(one, four, rtol=1e-4, atol=1e-4)


def check_training():
    network, optimizer = networks.CNN(3, (2,), (4,)), optax.sgd(0.1)
    images = RNG.normal(size=(8, 6, 6, 1)).astype(np.float32)
    objective = classification.ClassificationObjective(
        network, reflective_samples=2, augmentation=1
    )
    params = jax.jit(network.init)(KEY, images)["params"]
    state = training.TrainState.create(params, optimizer, classification.ModelState({}, None))
    one, four = (
        training.train(
            training.gradient_step(objective, optimizer),
            state,
            lambda _: [classification.Batch(images, LABELS)] * 3,
            epochs=1,
            key=KEY,
            mesh=data_mesh(jax.devices()[:count]),
        ).state.params
        for count in (1, 4)
    )
    assert len(jax.tree.leaves(four)[0].devices()) == 4
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), one, four)


def test_four_devices_agree_with_one():
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    check_shard_map()
    check_training()
