"""The choice between the autoencoder objectives, which every neural model shares."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from rll_jax.errors import InputError
from rll_jax.losses import _numerics, _partners, autoencoders, reflective

OBJECTIVES = ("vae", "iwae", "rae", "contrast")
# These take the mean over a posterior's draws, where the others weigh them.
ELBO_OBJECTIVES = ("vae", "contrast")

# Codes are contrasted in groups of at most this many, so the cost grows only as the batch does.
CONTRAST_GROUP = 64


class Draws(NamedTuple):
    """Samples from a posterior, with what the objectives need to know about them.

    Attributes:
        z: [B, S, K] reparameterised samples.
        log_ratio: [B, S] log p(z) - log q(z | y).
        kl: [B] the KL divergence from the posterior to the prior, in closed form.
        gaussian: The posterior's [B, K] means and log deviations, if it is a Gaussian.
        unit_kl: [B, K] the parts of `kl`, if each unit of the code has its own.
    """

    z: jax.Array
    log_ratio: jax.Array
    kl: jax.Array
    gaussian: tuple[jax.Array, jax.Array] | None = None
    unit_kl: jax.Array | None = None


class Partners(NamedTuple):
    """[B, M] batch rows, and which of them count."""

    rows: jax.Array
    where: jax.Array


def gaussian_kl(
    mean: jax.Array, log_std: jax.Array, prior_mean: ArrayLike = 0.0, prior_std: ArrayLike = 1.0
) -> jax.Array:
    """The KL divergence from a diagonal Gaussian to its prior, in each dimension."""
    offset = (mean - prior_mean) / prior_std
    log_scale = log_std - jnp.log(prior_std)
    return 0.5 * (offset**2 + jnp.expm1(2 * log_scale)) - log_scale


def draw_gaussian(
    key: jax.Array,
    mean: jax.Array,
    log_std: jax.Array,
    samples: int,
    *,
    prior_mean: ArrayLike = 0.0,
    prior_std: ArrayLike = 1.0,
) -> Draws:
    """Samples a [B, K] diagonal Gaussian posterior under a diagonal Gaussian prior."""
    noise = jax.random.normal(key, (len(mean), samples, mean.shape[1]), mean.dtype)
    offset = (mean - prior_mean) / prior_std
    log_scale = log_std - jnp.log(prior_std)
    standardised = offset[:, None] + jnp.exp(log_scale)[:, None] * noise
    unit_kl = gaussian_kl(mean, log_std, prior_mean, prior_std)
    return Draws(
        z=mean[:, None] + jnp.exp(log_std)[:, None] * noise,
        log_ratio=(0.5 * (noise**2 - standardised**2) + log_scale[:, None]).sum(-1),
        kl=unit_kl.sum(-1),
        gaussian=(mean, log_std),
        unit_kl=unit_kl,
    )


@dataclasses.dataclass(frozen=True)
class Criterion:
    """Turns an autoencoder's draws and likelihoods into a training loss.

    Attributes:
        objective: One of `OBJECTIVES`.
        alpha: RAE's reflective weight.
        adaptive: Whether RAE penalises only the examples whose adaptive test is true.
        reflective_samples: How many other examples RAE draws for each one.
        contrast_weight: The weight of `code_contrast` beside the ELBO.
        free_bits: The nats of the ELBO's KL divergence that go unpunished, shared among the units.
    """

    objective: str = "vae"
    alpha: float = 0.01
    adaptive: bool = True
    reflective_samples: int = 5
    contrast_weight: float = 1.0
    free_bits: float = 0.0

    def __post_init__(self) -> None:
        if self.objective not in OBJECTIVES:
            raise InputError(f"`objective` must be one of {OBJECTIVES}, not {self.objective!r}.")

    @classmethod
    def of(cls, settings: Any) -> Self:
        """Takes the attributes from an estimator's settings."""
        return cls(*(getattr(settings, field.name) for field in dataclasses.fields(cls)))

    def draw_partners(self, key: jax.Array, where: jax.Array) -> Partners | None:
        """The other examples that RAE reflects each one on. The other objectives have none."""
        if self.objective != "rae":
            return None
        return Partners(
            *_partners.draw_partners(key, where, self.reflective_samples, exclude_self=True)
        )

    def __call__(
        self,
        partners: Partners | None,
        draws: Draws,
        log_likelihood: jax.Array,
        reflect: Callable[[jax.Array], jax.Array],
        *,
        where: jax.Array,
        kl_weight: ArrayLike = 1.0,
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Computes each example's loss.

        Args:
            partners: From `draw_partners`.
            draws: The posterior's samples.
            log_likelihood: [B, S] log p(y_n | z_ns).
            reflect: Maps [B, M] batch rows m to [B, M, S] log p(y_n | z_ms). Only RAE calls it.
            where: [B] booleans, false for padding.
            kl_weight: Scales the prior's part of the objective, for KL warm-up.

        Returns:
            [B] losses that are 0 for padding, and batch means for the log: "bound" (on log p(y),
            with neither the reflective term nor the KL weight), "kl", "contrast" if that is the
            objective, and for RAE "ignored_share", the share of true adaptive tests.
        """
        log_weights = log_likelihood + kl_weight * draws.log_ratio
        metrics = {"kl": draws.kl}
        if self.objective in ELBO_OBJECTIVES:
            metrics["bound"] = autoencoders.elbo(log_likelihood, draws.kl)
            value = autoencoders.elbo(log_likelihood, kl_weight * draws.kl)
        else:
            metrics["bound"] = autoencoders.iwae_bound(log_likelihood + draws.log_ratio)
            value = autoencoders.iwae_bound(log_weights)
        if self.objective == "contrast":
            metrics["contrast"] = _contrast(draws, where)
            value += self.contrast_weight * metrics["contrast"]
        if self.free_bits and self.objective in ELBO_OBJECTIVES:
            value -= kl_weight * _unused_allowance(draws, where, self.free_bits)
        if partners is not None:
            rows, pairs = partners
            reflected, their_weights = reflect(rows), log_weights[rows]
            cross = autoencoders.cross_log_likelihood(reflected, their_weights, pairs)
            term = reflective.reflective_term(cross, pairs, "strong")
            metrics["ignored_share"] = reflective.ignores_input(value, term)
            value = autoencoders.rae_objective(
                log_weights,
                reflected,
                their_weights,
                alpha=self.alpha,
                adaptive=self.adaptive,
                where=where,
                reflected_where=pairs,
            )
        means = {name: _numerics.masked_mean(x, where) for name, x in metrics.items()}
        return jnp.where(where, -value, 0), means


def _contrast(draws: Draws, where: jax.Array) -> jax.Array:
    """[B] `code_contrast` within groups of the batch, averaged over each example's draws."""
    assert draws.gaussian is not None
    groups = -(-len(where) // CONTRAST_GROUP)

    def grouped(x: jax.Array) -> jax.Array:
        padded = jnp.pad(x, [(0, -len(x) % groups)] + [(0, 0)] * (x.ndim - 1))
        return padded.reshape(groups, -1, *x.shape[1:])

    def in_group(z: jax.Array, mean: jax.Array, log_std: jax.Array, where: jax.Array) -> jax.Array:
        def of_draw(z: jax.Array) -> jax.Array:
            return autoencoders.code_contrast(z, mean, log_std, where=where)

        return jax.vmap(of_draw, 1)(z).mean(0)

    values = jax.vmap(in_group)(*map(grouped, (draws.z, *draws.gaussian, where)))
    return values.ravel()[: len(where)]


def _unused_allowance(draws: Draws, where: jax.Array, nats: float) -> jax.Array:
    """How far the units' mean KL divergences fall short of their shares of `nats`.

    Charged beside the divergence, it makes that flat below the share: the free bits of *Improved
    Variational Inference with Inverse Autoregressive Flow* (Kingma and others).
    """
    parts = draws.kl[:, None] if draws.unit_kl is None else draws.unit_kl
    return jax.nn.relu(nats / parts.shape[1] - _numerics.masked_mean(parts.T, where)).sum()
