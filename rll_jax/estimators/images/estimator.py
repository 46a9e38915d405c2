"""Generative models of images, as a scikit-learn estimator."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import tqdm.auto
from sklearn.base import DensityMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rll_jax import notes
from rll_jax.errors import InputError
from rll_jax.estimators import options, storage
from rll_jax.estimators.base import Arrays, Estimator
from rll_jax.estimators.images import fitting
from rll_jax.estimators.images.settings import RULES, ImageSettings, held_out_count
from rll_jax.evaluation import importance, oddness, padding
from rll_jax.io.pictures import as_images
from rll_jax.models.images import filling
from rll_jax.models.images.lima import LIMA
from rll_jax.preprocessing import pixels
from rll_jax.training.spill import Spill

_ROWS = 64


class Decomposition(NamedTuple):
    """How LIMA's components share N images.

    Attributes:
        drawings: [N, K, H, W(, C)] the picture that each component would draw alone.
        claims: [N, K, H, W] the probability that each pixel came from each component.
    """

    drawings: np.ndarray
    claims: np.ndarray


class ImageModel(DensityMixin, TransformerMixin, Estimator):
    """A generative model that scores, encodes, reconstructs and samples images.

    `X` is [N, H, W] or [N, H, W, C], uint8 or floats in [0, 1]. Pictures come back in the training
    images' shape, as floats. A setting left as None is chosen from the model and the data, and
    `settings_` shows what it became.

    Args:
        model: "vae"; "lima", whose pixels each pick one of several networks; "svae", whose codes
            form clusters; "kvae", several VAEs that compete for the images; or "ladder", with maps
            of codes at several scales, which is the one for photographs.
        objective: "vae" (the ELBO, and the default), "iwae", "rae" (reflective) or "contrast",
            which stops collapse.
        likelihood: "bernoulli", which draws each grey as black or white; "logistic", over 256
            levels; "coupled", a logistic whose channels follow each other; "mixture", three of
            those at each pixel; or "gaussian". By default Bernoulli for ink on paper, and otherwise
            the mixture for the ladder and the logistic for the rest.
        network: "dense" or "convolutional". The ladder has its own.
        num_components: LIMA's networks (4), the SVAE's clusters (10) or the kVAE's VAEs (3).
        levels: The ladder's rungs at each scale, finest first. Each scale halves the image.
        latent_size: The length of the code or of LIMA's noise (32), or of a cell of a rung (4).
        hidden_size: The width of the residual blocks (128), or of the ladder's maps (32).
        embedding_size: The width of a dense decoder's last layer: LIMA's embedding of a pixel.
        blocks: The number of residual blocks in the encoder, and in the decoder.
        channels: The convolutions' widths. Each halves the image.
        whiten: Whether a dense encoder reads each image's first `hidden_size` principal components
            in place of its pixels. By default it does from 10,000 images, if they are not binary.
        noise: Whether LIMA draws its noise once for each "image", or for each "pixel".
        shared_trunk: Whether LIMA's networks share all but their last layer.
        pixel_embeddings: Whether LIMA's decoder is dense, with an embedding for each pixel. If
            not, it is convolutional, and so must `network` be.
        importance_samples: Draws for each training image. By default 5 for IWAE and RAE, else 1.
        alpha: The reflective weight, from 0 to 1.
        adaptive: Whether the reflective term applies only to images whose code is ignored.
        reflective_samples: How many other images each is reflected against.
        contrast_weight: The reward for a code that picks out its image, under "contrast".
        free_bits: The nats of KL divergence that "vae" and "contrast" leave unpunished.
        epochs: The longest that the model trains for.
        pretraining_epochs: LIMA starts from a VAE that is first trained for this long.
        elbo_epochs: How many of the epochs first use the ELBO with one draw, which is cheapest.
        kl_warmup_epochs: The prior's weight in the objective rises to 1 over this long: 2, or 0
            for the ladder.
        steps_per_epoch: By default one pass over the data, and at least 50.
        batch_size: Images per step: 128, or 16 for the ladder.
        learning_rate: AdamW's step size: 0.002, or 0.004 for the ladder. It is constant, and the
            parameters are averaged.
        weight_decay: AdamW's decay, per unit of the learning rate.
        validation_share: The share of the images, up to 1,000, held out for early stopping.
        patience: Stop after this many epochs with no better validation likelihood.
        dtype: "float32", or "bfloat16" for the networks' arithmetic on an accelerator. Parameters
            and likelihoods stay in float32.
        workdir: A folder for checkpoints and TensorBoard events. Fitting again resumes from it.
        progress: Whether to show a progress bar; by default on a terminal or in a notebook.
        random_state: The seed.

    Attributes:
        image_shape_: [H, W, C].
        num_parameters_: The number of learned values, without the kVAE's discriminators.
        settings_: The training settings, with the defaults filled in.
        history_: The loss and metrics of each epoch, pretraining included.
        notes_: What the user should know about the fit.
    """

    _kind, _rules = "image_model", RULES

    def __init__(
        self,
        model: str = "lima",
        *,
        objective: str | None = None,
        likelihood: str | None = None,
        network: str = "dense",
        num_components: int | None = None,
        levels: tuple[int, ...] = (2, 2, 1),
        latent_size: int | None = None,
        hidden_size: int | None = None,
        embedding_size: int = 128,
        blocks: tuple[int, ...] = (2, 3),
        channels: tuple[int, ...] = (16, 32),
        whiten: bool | None = None,
        noise: str = "image",
        shared_trunk: bool = True,
        pixel_embeddings: bool = True,
        importance_samples: int | None = None,
        alpha: float = 0.01,
        adaptive: bool = True,
        reflective_samples: int = 5,
        contrast_weight: float = 1.0,
        free_bits: float = 0.0,
        epochs: int = 30,
        pretraining_epochs: int = 0,
        elbo_epochs: int = 0,
        kl_warmup_epochs: float | None = None,
        steps_per_epoch: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float = 0.02,
        validation_share: float = 0.1,
        patience: int = 5,
        dtype: str = "float32",
        workdir: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.objective = objective
        self.likelihood = likelihood
        self.network = network
        self.num_components = num_components
        self.levels = levels
        self.latent_size = latent_size
        self.hidden_size = hidden_size
        self.embedding_size = embedding_size
        self.blocks = blocks
        self.channels = channels
        self.whiten = whiten
        self.noise = noise
        self.shared_trunk = shared_trunk
        self.pixel_embeddings = pixel_embeddings
        self.importance_samples = importance_samples
        self.alpha = alpha
        self.adaptive = adaptive
        self.reflective_samples = reflective_samples
        self.contrast_weight = contrast_weight
        self.free_bits = free_bits
        self.epochs = epochs
        self.pretraining_epochs = pretraining_epochs
        self.elbo_epochs = elbo_epochs
        self.kl_warmup_epochs = kl_warmup_epochs
        self.steps_per_epoch = steps_per_epoch
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.validation_share = validation_share
        self.patience = patience
        self.dtype = dtype
        self.workdir = workdir
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains on images; `y` is ignored.

        Raises:
            InputError: If the data or a setting cannot be used.
            DivergenceError: If the loss turns NaN or runs away.
        """
        return self._fit(X, None)

    def _fit(self, X: Any, rest: Spill | None) -> Self:
        with self._fitting() as checked:
            images, seed = as_images(_stacked(X), name="X"), checked["random_state"]
            more, digests = (rest.count, [rest.digest]) if rest else (0, [])
            settings = ImageSettings.resolve(checked, images, more)
            images = pixels.widen_bits(images, settings.likelihood)
            run = {**dataclasses.asdict(settings), "random_state": seed}
            with self._claim(run, images, *digests) as folder:
                self._variables, self.history_ = fitting.fit(
                    settings, images, seed=seed, workdir=folder, progress=self.progress, rest=rest
                )
            self._set_fitted(settings, np.shape(X)[1:], len(images) + more, seed)
            _note_training(settings, len(self.history_))
        return self

    def score_samples(
        self, X: Any, *, importance_samples: int = importance.SCORING_SAMPLES
    ) -> np.ndarray:
        """[N] log-likelihoods in nats. They err low on average, and less so with more samples."""
        images = self._images(X)
        samples = options.COUNT.check("importance_samples", importance_samples)
        hidden = None if self.progress is None else not self.progress
        with tqdm.auto.tqdm(
            desc="Scoring", total=len(images), unit="image", leave=False, delay=1, disable=hidden
        ) as bar:
            return importance.log_likelihood(
                self._model,
                self._variables,
                lambda rows: pixels.for_scoring(images[rows], self._settings.likelihood),
                len(images),
                samples=samples,
                key=jax.random.key(self._seed),
                advance=bar.update,
            )

    def score(
        self, X: Any, y: Any = None, *, importance_samples: int = importance.SCORING_SAMPLES
    ) -> float:
        """The mean of `score_samples`; `y` is ignored."""
        return float(self.score_samples(X, importance_samples=importance_samples).mean())

    def oddness(self, X: Any, *, log_likelihoods: Any = None) -> np.ndarray:
        """[N] how unlike the training images each is. Higher is odder.

        A likelihood favours plain pictures, so this is the bits per dimension that the model needs,
        less those that PNG needs. For a Bernoulli it is the model's bits alone.

        Args:
            X: The images.
            log_likelihoods: Their `score_samples`, to save computing them again.
        """
        images = self._images(X)
        nats = self.score_samples(X) if log_likelihoods is None else np.asarray(log_likelihoods)
        if nats.shape != (len(images),):
            raise InputError(f"`log_likelihoods` must have one number for each of {len(images):,}.")
        return oddness.of(images, nats, self._settings.likelihood)

    def fill(self, X: Any, hidden: Any) -> np.ndarray:
        """The images with some pixels replaced by a guess from the others.

        Args:
            X: The images. What they hold at the hidden pixels is never read.
            hidden: [H, W] or [N, H, W], true at the pixels to fill in.
        """
        array, marks = self._array(X), np.asarray(hidden)
        shape = array.shape[:3]
        if marks.shape not in (shape[1:], shape) or marks.dtype.kind not in "bui":
            raise InputError(
                f"`hidden` must be true or false for each pixel, in the shape {shape[1:]} "
                f"or {shape}. It holds {marks.dtype} in the shape {marks.shape}."
            )
        marks, array = np.broadcast_to(marks != 0, shape), array.copy()
        array[marks] = 0
        images = self._images(array)
        guesses = self._map(_fill, images, marks.reshape(len(images), 1, -1))
        given = images / (255 if images.dtype == np.uint8 else 1)
        filled = np.where(marks[..., None], pixels.to_images(guesses, self.image_shape_), given)
        return filled.reshape(-1, *self._shape).astype(np.float32)

    def interpolate(self, first: Any, last: Any, steps: int = 8) -> np.ndarray:
        """So many pictures, whose codes lead in a straight line from one image's to another's."""
        check_is_fitted(self)
        for name, end in {"first": first, "last": last}.items():
            if np.shape(end) not in (self._shape, self.image_shape_, self._shape[:2]):
                raise InputError(f"`{name}` must be one image of shape {self._shape}.")
        each = (self._images([end]) for end in (first, last))
        ends = np.concatenate([pixels.for_encoding(x, self._settings.likelihood) for x in each])
        shares = np.linspace(0, 1, options.whole(2).check("steps", steps), dtype=np.float32)
        return self._pictures(np.asarray(_between(self._model, self._variables, ends, shares)))

    def transform(self, X: Any) -> np.ndarray:
        """[N, latent] codes: posterior means.

        LIMA's end with its proportions' logits, and the ladder's are those of its top rung.
        """
        return self._map(_summarise, X, part="code")

    def component_weights(self, X: Any) -> np.ndarray:
        """[N, K] LIMA's proportions, or the probability of each cluster or each of the VAEs."""
        return self._map(_summarise, X, part="weights")

    def reconstruct(self, X: Any) -> np.ndarray:
        """The mean picture that each image's code decodes to."""
        return self._pictures(self._map(_summarise, X, part="reconstruction"))

    def decompose(self, X: Any) -> Decomposition:
        """What each of LIMA's components draws for each image, and which pixels it claims."""
        check_is_fitted(self)
        if not isinstance(self._model, LIMA):
            raise InputError(f"Only LIMA shares out pixels, and this is a {self._settings.model}.")
        drawings, claims = self._map(_decompose, X)
        claims = claims.reshape(*claims.shape[:2], *self.image_shape_[:2])
        return Decomposition(self._pictures(drawings), claims)

    def sample(
        self, n: int = 1, *, random_state: options.Seed = None, mean: bool = False
    ) -> np.ndarray:
        """Draws new images.

        Args:
            n: How many.
            random_state: The seed. With None, each call gives other images.
            mean: Whether to give each pixel's mean and not a draw, which makes cleaner pictures.
        """
        check_is_fitted(self)
        n, key = options.COUNT.check("n", n), jax.random.key(options.resolve_seed(random_state))
        parts = [
            np.asarray(_generate(self._model, not mean, self._variables, key, start))
            for start in range(0, n, _ROWS)
        ]
        return self._pictures(np.concatenate(parts)[:n].clip(0, 1))

    def _unused_options(self) -> dict[str, str]:
        return self._settings.unused()

    def _export(self) -> tuple[dict[str, Any], Arrays]:
        config = {
            "settings": self.settings_,
            "shape": self._shape,
            "num_images": self._num_images,
            "seed": self._seed,
        }
        return config, storage.flatten(self._variables, "variables")

    def _restore(self, config: Mapping[str, Any], arrays: Arrays) -> None:
        settings = ImageSettings(**storage.with_tuples(config["settings"]))
        self._set_fitted(settings, tuple(config["shape"]), config["num_images"], config["seed"])
        like, _ = fitting.measure(self._model, self.image_shape_)
        self._variables = storage.unflatten(arrays, "variables", like)

    def _set_fitted(
        self, settings: ImageSettings, shape: tuple[int, ...], num_images: int, seed: int
    ) -> None:
        self._settings, self._shape, self._num_images, self._seed = (
            settings,
            shape,
            num_images,
            seed,
        )
        self.image_shape_, self.n_features_in_ = (*shape, 1)[:3], int(np.prod(shape))
        self.settings_ = dataclasses.asdict(settings)
        kept = num_images - held_out_count(num_images, settings.validation_share)
        self._model = settings.build(self.image_shape_, kept)
        _, self.num_parameters_ = fitting.measure(self._model, self.image_shape_)

    def _array(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if (array := _stacked(X)).shape == self._shape and self._shape[1:] != self._shape[:2]:
            raise InputError("X is a single image, and must be a batch: give X[None].")
        return array

    def _images(self, X: Any) -> np.ndarray:
        images = as_images(self._array(X), name="X")
        if images.shape[1:] != self.image_shape_:
            raise InputError(
                f"X has shape {np.shape(X)}, but the model takes images of shape {self._shape}."
            )
        return pixels.widen_bits(images, self._settings.likelihood)

    def _map(self, function: Callable[..., Any], X: Any, *more: np.ndarray, part: str = "") -> Any:
        """Runs a function on batches that are padded to one shape, and keeps a part or all."""
        images, parts = self._images(X), []
        variables = jax.device_put(self._variables)
        for rows in padding.padded_rows(len(images), _ROWS):
            x = pixels.for_encoding(images[rows], self._settings.likelihood)
            found = function(self._model, variables, x, *(each[rows] for each in more))
            parts.append(jax.device_get(getattr(found, part) if part else found))
        return jax.tree.map(lambda *batches: np.concatenate(batches)[: len(images)], *parts)

    def _pictures(self, values: np.ndarray) -> np.ndarray:
        return pixels.to_images(values, self._shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


_compiled = functools.partial(jax.jit, static_argnums=0)
_summarise = _compiled(lambda model, *arguments: model.summarise(*arguments))
_decompose = _compiled(lambda model, *arguments: model.decompose(*arguments))
_between = _compiled(lambda model, *arguments: model.between(*arguments))
_fill = _compiled(filling.fill)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _generate(model: Any, noisy: bool, variables: Any, key: jax.Array, start: int) -> jax.Array:
    return model.generate(variables, jax.random.fold_in(key, start), _ROWS, noisy)


def _note_training(settings: ImageSettings, trained: int) -> None:
    if settings.likelihood == "bernoulli":
        notes.add(
            "The likelihood is Bernoulli, so each grey pixel was drawn as black or white: afresh "
            'for each training batch, and once for each test image. `likelihood="logistic"` '
            "models the greys."
        )
    if trained < (planned := settings.epochs + settings.pretraining_epochs):
        notes.add(
            f"Training took {trained} of {planned} epochs: the held-out images stopped gaining, "
            "and the best epoch was kept. To go further, raise `patience` in a new `workdir`."
        )


def _stacked(X: Any) -> np.ndarray:
    try:
        return np.asarray(X)
    except ValueError:
        raise InputError("The images in X differ in size. Resize them to one shape.") from None
