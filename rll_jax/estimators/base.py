"""What all estimators share: checking options, holding a run's folder, notes and saving."""

import abc
import contextlib
import inspect
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rll_jax import atomic, notes
from rll_jax.estimators import options, storage
from rll_jax.training import workdir as workdirs

Arrays = Mapping[str, np.ndarray]


class Estimator(BaseEstimator, abc.ABC):
    """A scikit-learn estimator that resumes and saves.

    Attributes:
        settings_: The training settings, with the defaults filled in.
        history_: The loss and metrics of each epoch.
        notes_: What the user should know about the fit.
    """

    # The name of its kind in a saved model.
    _kind: ClassVar[str]
    # The rules of its options, beyond `options.SHARED`.
    _rules: ClassVar[Mapping[str, options.Rule]]
    # The option that may hold the user's own code, which is never saved.
    _code_option: ClassVar[str | None] = None

    workdir: str | os.PathLike[str] | None
    random_state: options.Seed
    settings_: dict[str, Any]
    history_: list[dict[str, float]]
    notes_: tuple[str, ...]

    @property
    def unused_settings_(self) -> dict[str, str]:
        """The options that had no effect on the fit, each with the reason."""
        check_is_fitted(self)
        return self._unused_options()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the fitted model for `rll_jax.load`, replacing any model in the folder."""
        check_is_fitted(self)
        config, arrays = self._export()
        config |= {"params": self._plain_params() | {"workdir": None, "progress": None}}
        config |= {"history": self.history_, "notes": self.notes_}
        config["doubts"] = [note for note in self.notes_ if isinstance(note, notes.Doubt)]
        storage.write(folder, self._kind, config, arrays)

    @classmethod
    def _from_saved(cls, saved: storage.Saved, code: Mapping[str, Any]) -> Self:
        config = saved.config
        model = cls(**{**storage.with_tuples(config["params"]), **code})
        model._restore(config, saved.arrays)
        model.history_ = config["history"]
        model.notes_ = tuple(
            notes.Doubt(x) if x in config["doubts"] else x for x in config["notes"]
        )
        return model

    @abc.abstractmethod
    def _export(self) -> tuple[dict[str, Any], Arrays]:
        """Returns the JSON values and the arrays that only this kind of model saves."""

    @abc.abstractmethod
    def _restore(self, config: Mapping[str, Any], arrays: Arrays) -> None:
        """Undoes `_export`."""

    @abc.abstractmethod
    def _unused_options(self) -> dict[str, str]:
        """Why each option that has no effect on the fitted model has none."""

    def _plain_params(self) -> dict[str, Any]:
        """The constructor's arguments, without code or a generator."""
        params = self.get_params(deep=False)
        if self._code_option and not isinstance(params[self._code_option], str):
            params[self._code_option] = None
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None
        if params.get("encoder") is not None:
            params["encoder"] = self._rules["encoder"].check("encoder", params["encoder"])
        return params

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[dict[str, Any]]:
        """Yields the checked options with the seed, and keeps the block's notes as `notes_`."""
        checked = checked_options(self) | {"random_state": options.resolve_seed(self.random_state)}
        with notes.collect() as found:
            yield checked
            defaults = _defaults(type(self))
            for name, reason in self._unused_options().items():
                if not np.array_equal(checked[name], defaults[name]):
                    notes.unused(reason, **{name: checked[name]})
        self.notes_ = tuple(found)

    @contextlib.contextmanager
    def _claim(self, run: Mapping[str, Any], *data: Any) -> Iterator[pathlib.Path | None]:
        """Holds the folder for this fit's checkpoints, and yields it. See `workdirs.claim`."""
        folder = None if self.workdir is None else atomic.location(self.workdir)
        if folder and getattr(self, "_is_clone", False) and not workdirs.holds(folder, run, *data):
            # The folds and candidates of a search share one `workdir`.
            folder /= "fit-" + workdirs.name_for({**run, "length": run["epochs"]}, *data)
        with workdirs.claim(folder, run, *data):
            yield folder

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        clone._is_clone = True
        return clone


def checked_options(estimator: Estimator) -> dict[str, Any]:
    """Returns an estimator's options as plain values. None stays where it is the default.

    Raises:
        InputError: If one breaks its rule.
    """
    rules = {**options.SHARED, **estimator._rules}
    defaults = _defaults(type(estimator))
    checked = {name: getattr(estimator, name, default) for name, default in defaults.items()}
    for name, value in checked.items():
        if name in rules and not (value is None and defaults[name] is None):
            checked[name] = rules[name].check(name, value)
    return checked


def _defaults(kind: type[Estimator]) -> dict[str, Any]:
    """The options of the library's own class. A user's subclass may list fewer, or others."""
    own = next(parent for parent in kind.__mro__ if "_kind" in vars(parent))
    return {name: x.default for name, x in inspect.signature(own).parameters.items()}
