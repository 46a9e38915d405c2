"""The errors that a user can act on. Binaries print them without a traceback."""


class InputError(ValueError):
    """A file, array or setting cannot be used; the message says where, why and what settles it."""


class DivergenceError(RuntimeError):
    """Training stopped because the loss turned NaN or ran away."""
