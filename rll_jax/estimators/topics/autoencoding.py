"""What the settings of amortised models share: a Linen module, an objective and Adam."""

import abc
import dataclasses
import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import numpy as np
import optax
from scipy import sparse

from rll_jax import training
from rll_jax.compiling import jit_for_one_use
from rll_jax.estimators import objectives
from rll_jax.estimators.topics.settings import Schedule, Start, TopicSettings
from rll_jax.models import autoencoder
from rll_jax.models.topics.bags import Autoencoding, Bags, Inference
from rll_jax.training import packing


@dataclasses.dataclass(frozen=True, kw_only=True)
class AutoencodingSettings(TopicSettings):
    """The options of any model with an encoder; `TopicModel` describes them."""

    warmup_steps: ClassVar[int] = 1

    hidden_sizes: tuple[int, ...]
    objective: str = "vae"
    importance_samples: int = 1
    kl_warmup_epochs: float = 0.0
    alpha: float = 0.01
    adaptive: bool = True
    reflective_samples: int = 5
    contrast_weight: float = autoencoder.Criterion.contrast_weight
    free_bits: float = autoencoder.Criterion.free_bits
    dtype: str = "float32"

    @property
    @abc.abstractmethod
    def module(self) -> nn.Module:
        """The network: a call gives an `Inference`, and `topics` the [V, K] topics."""

    def autoencoding(self, num_batches: int) -> Autoencoding:
        """Returns the chosen objective."""
        criterion = autoencoder.Criterion.of(self)
        return Autoencoding(criterion, self.importance_samples, self.kl_warmup_epochs * num_batches)

    def unused(self) -> dict[str, str]:
        """Why each setting that has no effect has none."""
        return objectives.unused_by(self.objective)

    def initial_params(self, seed: int) -> Any:
        """Returns the module's random parameters."""
        return _initialise(self.module, jax.random.key(seed))

    def with_adam(
        self, objective: training.Objective, params: Any, model_state: Any, num_batches: int
    ) -> Start:
        """Returns the step that lowers an objective, and its first state."""
        decay_steps = self.decay_epochs * num_batches
        optimizer = _adam(Schedule(self.learning_rate, decay_steps, self.warmup_steps))
        state = training.TrainState.create(params, optimizer, model_state)
        return training.gradient_step(objective, optimizer), state

    def infer(self, params: Any, bags: Bags, key: jax.Array, samples: int) -> Inference:
        """Runs the model on a batch."""
        return self.module.bind({"params": params})(bags, key, samples)

    def topics(self, params: Any) -> jax.Array:
        """Returns [V, K] probabilities of words in topics."""
        return self.module.bind({"params": params}).topics()

    def parameter_shapes(self) -> Any:
        """Returns the shapes of the module's parameters."""
        return _initialise.eval_shape(self.module, jax.random.key(0))


# Equal optimisers make equal steps, which share a compiled program.
_adam = functools.lru_cache(optax.adam)


@functools.partial(jit_for_one_use, static_argnums=0)
def _initialise(module: nn.Module, key: jax.Array) -> Any:
    batch = packing.pack(sparse.csr_matrix((1, 1)), np.arange(1), 1, 1)
    return module.init(key, batch, key, 1)["params"]
