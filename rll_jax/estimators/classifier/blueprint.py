"""Which network a model has. A table's is loaded and run without JAX, which is slow to import."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from rll_jax.estimators import storage
from rll_jax.estimators.classifier.likelihood import Likelihood
from rll_jax.estimators.classifier.settings import ClassifierSettings
from rll_jax.preprocessing.inputs import InputEncoder

if TYPE_CHECKING:
    import flax.linen as nn

_MOST_EMBEDDED_WIDTH = 512


@dataclasses.dataclass(frozen=True, eq=False)
class Blueprint:
    """What a model's arrays are put into.

    Attributes:
        settings: The model's.
        likelihood: What its outputs stand for.
        counts: [C] the training examples of each.
        inputs: What encodes its examples.
        own_module: The user's network, if any.
    """

    settings: ClassifierSettings
    likelihood: Likelihood
    counts: np.ndarray
    inputs: InputEncoder
    own_module: "nn.Module | None" = None

    @property
    def has_ramps(self) -> bool:
        """Whether the network is an `EmbeddingMLP`, the usual one for tables."""
        return self.settings.network == "embedding_mlp" and self.own_module is None

    def ramps(self) -> tuple[tuple[int, ...], int]:
        """The features that such a network embeds, and the pieces of each."""
        assert self.inputs.table is not None
        # Saved models depend on these sizes.
        numbers = tuple(np.flatnonzero(self.inputs.table.numeric).tolist())
        most_pieces = _MOST_EMBEDDED_WIDTH // (len(numbers) or 1)
        pieces = min(4 if self.counts.sum() < 10_000 else 16, most_pieces)
        return numbers if pieces > 1 else (), pieces

    def module(self) -> "nn.Module":
        """The network."""
        from rll_jax.models.classification import networks, resnet

        if self.own_module is not None:
            return self.own_module
        settings, outputs = self.settings, len(self.counts)
        layers = settings.hidden, settings.dropout, settings.dtype
        if kind := {"cnn": networks.CNN, "resnet": resnet.ResNet}.get(settings.network):
            return kind(outputs, settings.channels, *layers)
        mlp = networks.MLP(outputs, *layers)
        return networks.EmbeddingMLP(mlp, *self.ramps()) if self.has_ramps else mlp

    def variables(self, arrays: storage.Arrays, prefix: str, copies: tuple[int, ...] = ()) -> Any:
        """Reads the module's variables. `copies` is (), or (K,) for so many side by side."""
        if self.has_ramps:
            return storage.nested(storage.within(prefix, arrays))
        from rll_jax.estimators.classifier import trainer

        shapes = trainer.variable_shapes(self.module(), copies, self.inputs.shape)
        return storage.unflatten(arrays, prefix, shapes)
