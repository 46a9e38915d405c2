"""`jax.jit` for short jobs, which on a CPU would take longer to compile well than to run."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# XLA's older code generator is the quicker, where it is still there.
_QUICK = {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}


class _Jit:
    """Chooses the options on first use, since importing must not start a back end."""

    def __init__(self, function: Callable[..., Any], *, level: int, **arguments: Any) -> None:
        self.__wrapped__, self._level, self._arguments = function, level, arguments

    def __call__(self, *arguments: Any) -> Any:
        return self._jitted(*arguments)

    def lower(self, *arguments: Any) -> jax.stages.Lowered:
        return self._jitted.lower(*arguments)

    def eval_shape(self, *arguments: Any) -> Any:
        return self._jitted.eval_shape(*arguments)

    @functools.cached_property
    def _jitted(self) -> Any:
        options = None
        if jax.local_devices()[0].platform == "cpu":
            wanted = _QUICK | {"xla_backend_optimization_level": self._level}
            options = {name: x for name, x in wanted.items() if _is_known(name, x)}
        return jax.jit(self.__wrapped__, compiler_options=options, **self._arguments)


@functools.cache
def _is_known(option: str, value: Any) -> bool:
    """XLA drops options between releases, and refuses one that it has dropped."""
    try:
        jax.jit(lambda: None).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


# It compiles in half the time, and runs about as fast.
jit_quickly = functools.partial(_Jit, level=1)
# It compiles in an eighth of the time, and runs at half the speed.
jit_for_one_use = functools.partial(_Jit, level=0)
