"""The structured VAE of *Composing Graphical Models with Neural Networks for Structured
Representations and Fast Inference* (Johnson, Duvenaud, Wiltschko, Datta and Adams).
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from rll_jax.models.autoencoder import Draws, draw_gaussian
from rll_jax.models.images import kmeans, mixture
from rll_jax.models.images.mixture import Local, Terms
from rll_jax.models.images.vae import VAE, Metrics, Summary, Variables


@dataclasses.dataclass(frozen=True, kw_only=True)
class SVAE(VAE):
    """A VAE whose code comes from a Gaussian mixture, with the encoder's output as evidence.

    The parameter "mixture" holds the natural parameters of q(weights, means, precisions).

    Attributes:
        num_images: The size of the training set, which weighs a batch against the prior.
        num_components: The number of clusters.
        iterations: Rounds of message passing.
        natural_step: The step size along the natural gradient.
    """

    num_images: int
    num_components: int = 10
    iterations: int = 5
    natural_step: float = 0.02

    @property
    def prior(self) -> Terms:
        """The mixture's prior. Its weights lean to equal, or early clusters would starve others."""
        origin = jnp.zeros((self.num_components, self.sizes.latent_size))
        return mixture.to_natural(origin, 1 + 0.1 * self.num_images / self.num_components, 0.1, 1.0)

    def init(self, key: jax.Array, mean: jax.Array, std: jax.Array) -> Variables:
        """Random networks, and equal clusters with scattered means."""
        network_key, cluster_key = jax.random.split(key)
        params, state = super().init(network_key, mean, std)
        centres = jax.random.normal(cluster_key, (self.num_components, self.sizes.latent_size))
        centres /= jnp.linalg.norm(centres, axis=1, keepdims=True)
        return Variables(params | {"mixture": self._equal_clusters(centres, 1.0)}, state)

    def infer(self, variables: Variables, statistics: Terms, x: jax.Array) -> Local:
        """Combines the encoder's evidence with the mixture's statistics."""
        evidence, log_std = self.encode(variables, x)
        return mixture.pass_messages(statistics, evidence, jnp.exp(-2 * log_std), self.iterations)

    def draw(self, variables: Variables, x: jax.Array, key: jax.Array, samples: int) -> Draws:
        """Samples each image's posterior, under the mixture at its mean parameters."""
        statistics = mixture.point_statistics(variables.params["mixture"])
        return _draw(key, statistics, self.infer(variables, statistics, x), samples)

    def summarise(self, variables: Variables, x: jax.Array) -> Summary:
        """Encodes and reconstructs images, and gives their clusters' probabilities."""
        local = self.infer(variables, mixture.point_statistics(variables.params["mixture"]), x)
        picture = self.render(self.decode(variables, local.mean))
        return Summary(local.mean, local.responsibilities, picture)

    def draw_prior(self, variables: Variables, key: jax.Array, count: int) -> jax.Array:
        """[count, latent] codes."""
        cluster_key, noise_key = jax.random.split(key)
        concentration, mean, _, shape, rate = mixture.to_standard(variables.params["mixture"])
        picks = jax.random.categorical(cluster_key, jnp.log(concentration), shape=(count,))
        noise = super().draw_prior(variables, noise_key, count)
        return mean[picks] + jnp.sqrt(rate / shape)[picks] * noise

    def directions(
        self, variables: Variables, batch: Any, key: jax.Array, step: Any
    ) -> tuple[Any, Metrics]:
        """The networks' gradients, with under "mixture" its step along the natural gradient.

        In an exponential family the natural gradient is the plain gradient in the expected
        statistics. Taken through message passing, that is the conjugate update plus the
        decoder's correction to it, with no Fisher matrix.
        """
        x, kl_weight = batch.astype(jnp.float32), self.kl_weight(step)
        draw_key, loss_key = jax.random.split(key)

        def loss_of(params: Any) -> tuple[jax.Array, tuple[Metrics, Local]]:
            these, statistics = Variables(params, variables.state), params["mixture"]
            local = self.infer(these, statistics, x)
            draws = _draw(draw_key, statistics, local, self.importance_samples)
            losses, metrics = self.losses(these, x, draws, loss_key, kl_weight)
            return losses.mean(), ({"loss": losses.mean(), **metrics}, local)

        natural = variables.params["mixture"]
        grads, (metrics, local) = jax.grad(loss_of, has_aux=True)(
            variables.params | {"mixture": mixture.expected_statistics(natural)}
        )
        full = self._towards(natural, jax.tree.map(jnp.negative, grads["mixture"]))
        conjugate = self._towards(natural, mixture.mean_counts(local))
        # The correction is noisy, and can carry a small cluster out of the family. The conjugate
        # part never does, so it stands in then, and while warm-up distorts the objective.
        safe = _keeps_half(natural, full) & (kl_weight == 1)
        moved = jax.tree.map(lambda a, b: jnp.where(safe, a.T, b.T).T, full, conjugate)
        if self.warmup_steps:
            # Clusters that form while the codes are noise merge or starve, so start them anew.
            last = step == math.ceil(self.warmup_steps) - 1
            moved = jax.lax.cond(last, lambda: self._placed_among(key, local), lambda: moved)
        move = jax.tree.map(jnp.subtract, moved, natural)
        return grads | {"mixture": move}, metrics | {"corrected_share": safe.mean()}

    def _placed_among(self, key: jax.Array, local: Local) -> Terms:
        centres, spread = kmeans.fit(jax.random.fold_in(key, 2), local.mean, self.num_components)
        return self._equal_clusters(centres, spread + local.variance.mean(0))

    def _equal_clusters(self, centres: jax.Array, variance: ArrayLike) -> Terms:
        count = 1 + self.num_images / self.num_components
        return mixture.to_natural(centres, count, count, count / 2, variance)

    def _towards(self, natural: Terms, counts: Terms) -> Terms:
        def blend(old: jax.Array, prior: jax.Array, count: jax.Array) -> jax.Array:
            return old + self.natural_step * (prior + self.num_images * count - old)

        return jax.tree.map(blend, natural, self.prior, counts)


def _draw(key: jax.Array, statistics: Terms, local: Local, samples: int) -> Draws:
    """Samples q(z), with the cluster summed out of each weight."""
    draws = draw_gaussian(key, local.mean, jnp.log(local.variance) / 2, samples)
    prior = jax.nn.logsumexp(mixture.log_joint(statistics, draws.z), -1)
    log_ratio = draws.log_ratio + prior - jax.scipy.stats.norm.logpdf(draws.z).sum(-1)
    return draws._replace(log_ratio=log_ratio, kl=local.kl, unit_kl=None)


def _keeps_half(before: Terms, after: Terms) -> jax.Array:
    """[K] whether each of a cluster's positive parameters is still over half of what it was."""
    old, new = mixture.to_standard(before), mixture.to_standard(after)
    kept = [
        (getattr(new, name) > getattr(old, name) / 2).reshape(len(old.mean), -1).all(1)
        for name in ("concentration", "strength", "shape", "rate")
    ]
    return functools.reduce(jnp.logical_and, kept)
