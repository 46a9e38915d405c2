"""Runs a function as an absl binary: flags in, and one message and an exit status out."""

import functools
import gc
import inspect
import os
import pathlib
import signal
import sys
import threading
import typing
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import docstring_parser
import jax
import pooch
from absl import app, flags, logging

from rll_jax import notes
from rll_jax.errors import DivergenceError, InputError

from . import allocator, flag_files, flag_names, hosts


class _Terminated(BaseException):
    """SIGTERM, raised as Ctrl-C is, so that half-written files are removed."""


def launch(
    run: Callable[..., Any],
    *others: Callable[..., Any],
    distributed: bool = False,
    groups: Mapping[str, str] | None = None,
    keeps_memory: bool = True,
) -> None:
    """Parses the command line and calls `run` with every flag as a keyword argument.

    Bad input exits with status 2, and a run that could not finish with 1, with no traceback.

    Args:
        run: The binary's job. Its summary becomes the usage text.
        *others: Classes of options that are flags too, unless an earlier one has the name.
        distributed: Whether to offer the flags of `hosts.connect`. `run` must then write only in
            the first process.
        groups: Headings, each with the flags that --help lists under it, ahead of the rest.
        keeps_memory: See `allocator.keep_memory`. It raises the peak of a job whose arrays vary.
    """
    gc.freeze()  # Each full collection would walk all that has been imported.
    if keeps_memory:
        allocator.keep_memory()
    headings = {x: heading for heading, names in (groups or {}).items() for x in names.split()}
    names = flag_names.define(run, (), headings)
    for source in others:
        names += flag_names.define(source, {*names, "random_state"}, headings)  # That is --seed.
    connection = flag_names.define(hosts.connect) if distributed else []
    spell = functools.partial(flag_names.spell, known=names)
    # absl's --help prints this module's docstring.
    about = docstring_parser.parse(inspect.getdoc(run) or "").description or ""
    by_group = map(flags.FLAGS.module_help, groups or ())
    sys.modules["__main__"].__doc__ = "\n".join([about, *by_group])

    def parse(argv: list[str]) -> list[str]:
        try:
            argv = flag_files.parse(argv, names)
        except flags.Error as error:
            _exit(2, f"{error}\nSee --help.")
        except InputError as error:
            _exit(2, spell(str(error)))
        if len(argv) > 1:
            _exit(2, f"{argv[1]!r} is not a flag. Write --name=value; see --help.")
        return argv

    def main(_: Sequence[str]) -> None:
        if not flags.FLAGS["verbosity"].present:
            # Orbax logs a traceback for each error that it goes on to raise.
            logging.set_verbosity(logging.FATAL)
            sys.unraisablehook = _on_unraisable
        # Only the first of several processes writes the cache. Next time it would compile nothing,
        # and on GPUs the others would wait for ever for its share of XLA's autotuning.
        if not (distributed and flags.FLAGS.coordinator):
            _cache_compilations()
        notes.spelling.set(spell)
        pooch.get_logger().setLevel("WARNING")
        try:
            hosts.connect(**{name: flags.FLAGS[name].value for name in connection})
            signal.signal(signal.SIGTERM, _terminate)
            run(**{name: flags.FLAGS[name].value for name in names})
        except InputError as error:
            _exit(2, spell(str(error)))
        except DivergenceError as error:
            _exit(1, spell(str(error)))
        except OSError as error:
            _exit(1, f"{error}\nOnce that is mended, the same command carries on.")
        except KeyboardInterrupt:
            _exit(130, "Interrupted. The same command carries on.")
        except _Terminated:
            _exit(143, "Terminated. The same command carries on.")

    app.run(main, flags_parser=parse)


def _cache_compilations() -> None:
    """Lets a second run start without compiling, unless the user has set JAX's cache up."""
    # An entry that a kill or a full disk cut short only costs a compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(pooch.os_cache("rll_jax") / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _on_unraisable(event: Any) -> None:
    stops = {KeyboardInterrupt: signal.SIGINT, _Terminated: signal.SIGTERM}
    if event.exc_type in stops:
        # It was raised in a callback of the garbage collector, which drops it. Send it again.
        threading.Timer(0.05, signal.raise_signal, [stops[event.exc_type]]).start()
    # Once one write has failed, TensorStore's others finish into a closed event loop.
    elif str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)


def _terminate(*_: Any) -> typing.NoReturn:
    raise _Terminated


def _exit(status: int, message: str) -> typing.NoReturn:
    print(f"{pathlib.Path(sys.argv[0]).name}: {message}", file=sys.stderr)
    sys.exit(status)
