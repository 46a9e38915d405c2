"""Turns a function into an absl binary.

Flags, their defaults and their help come from keyword arguments and their `Args:` sections, so a
binary, the function that a notebook calls and the estimator under both cannot drift apart.
"""

import collections.abc
import hashlib
import inspect
import json
import os
import pathlib
import re
import signal
import sys
import threading
import types
import typing
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import docstring_parser
import jax
import pooch
from absl import app, flags, logging

from rll_jax import atomic
from rll_jax.errors import DivergenceError, InputError
from rll_jax.training import processes
from rll_jax.training import workdir as workdirs

# How long the other processes wait at their exit while the first writes its report.
_REPORT_SECONDS = 1800

_PARSERS: dict[Any, Callable[[], flags.ArgumentParser]] = {
    str: flags.ArgumentParser,
    float: flags.FloatParser,
    int: flags.IntegerParser,
}


class _ListParser(flags.ArgumentParser):
    """Reads comma-separated values into a tuple."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def parse(self, argument: Any) -> tuple[Any, ...]:
        parts = flags.ListParser().parse(argument) if isinstance(argument, str) else argument
        return tuple(map(self._kind, parts))

    def flag_type(self) -> str:
        return "comma separated list"


class _Terminated(BaseException):
    """SIGTERM, raised as Ctrl-C is, so that half-written files are removed."""


def launch(
    run: Callable[..., Any],
    *others: Callable[..., Any],
    skip: Collection[str] = (),
    distributed: bool = False,
) -> None:
    """Parses the command line and calls `run` with every flag as a keyword argument.

    Bad input exits with status 2, and a run that could not finish with 1, with no traceback.

    Args:
        run: The binary's job. Its summary becomes the usage text.
        *others: Functions or classes whose keyword arguments are flags too; see `pick`.
        skip: Arguments of `others` that are not.
        distributed: Whether to offer `connect`'s flags. `run` must then write only in the first
            process.
    """
    names = _define_flags(run, ())
    for source in others:
        names += _define_flags(source, {*names, *skip})
    connection = _define_flags(connect, ()) if distributed else []
    # absl's --help prints this module's docstring.
    sys.modules["__main__"].__doc__ = docstring_parser.parse(inspect.getdoc(run) or "").description

    def parse(argv: list[str]) -> list[str]:
        try:
            argv = flags.FLAGS(argv)
        except flags.Error as error:
            _exit(2, f"{error}\nSee --help.")
        if len(argv) > 1:
            _exit(2, f"{argv[1]!r} is not a flag. Write --name=value; see --help.")
        return argv

    def main(_: Sequence[str]) -> None:
        if not flags.FLAGS["verbosity"].present:
            # Orbax logs a traceback for each error that it goes on to raise.
            logging.set_verbosity(logging.FATAL)
            sys.unraisablehook = _on_unraisable
        _cache_compilations()
        try:
            connect(**{name: flags.FLAGS[name].value for name in connection})
            signal.signal(signal.SIGTERM, _terminate)
            run(**{name: _expanded(flags.FLAGS[name].value) for name in names})
        except InputError as error:
            _exit(2, str(error))
        except DivergenceError as error:
            _exit(1, str(error))
        except OSError as error:
            _exit(1, f"{error}\nOnce that is mended, the same command carries on.")
        except KeyboardInterrupt:
            _exit(130, "Interrupted. The same command carries on.")
        except _Terminated:
            _exit(143, "Terminated. The same command carries on.")

    app.run(main, flags_parser=parse)


def connect(
    *,
    coordinator: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Joins the other processes of a run on several hosts, if there are any.

    Args:
        coordinator: For a run on several hosts: HOST:PORT of the first process, or auto on a Cloud
            TPU pod or under Slurm or Open MPI.
        num_processes: With HOST:PORT, how many processes there are.
        process_id: With HOST:PORT, this one's number, from 0.
    """
    options: dict[str, Any] = {}
    if coordinator in (None, "auto"):
        if (num_processes, process_id) != (None, None):
            raise InputError("--num_processes and --process_id need --coordinator=HOST:PORT.")
        if coordinator is None:
            return
    elif not re.fullmatch(r".+:\d+", str(coordinator)):
        raise InputError(f"--coordinator takes HOST:PORT or auto, not {coordinator!r}.")
    elif process_id not in range(num_processes or 0):
        raise InputError("--coordinator needs --num_processes, and a --process_id from 0 below it.")
    else:
        options = {
            "coordinator_address": coordinator,
            "num_processes": num_processes,
            "process_id": process_id,
            "cluster_detection_method": "deactivate",
            # By default JAX listens on every interface.
            "coordinator_bind_address": os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
        }
    try:
        jax.distributed.initialize(**options, shutdown_timeout_seconds=_REPORT_SECONDS)
    except ValueError as error:
        raise InputError(f"--coordinator={coordinator} found no cluster: {error}") from None


def pick(options: Mapping[str, Any], source: Callable[..., Any]) -> dict[str, Any]:
    """The options that are arguments of `source`."""
    accepted = inspect.signature(source).parameters
    return {name: value for name, value in options.items() if name in accepted}


def check_options(options: Iterable[str], *sources: Callable[..., Any]) -> None:
    """Raises TypeError for an option that none of the sources takes, as a plain call would."""
    for name in options:
        if not any(name in inspect.signature(source).parameters for source in sources):
            raise TypeError(f"Unexpected option {name!r}.")


def choose_workdir(
    workdir: str | None, job: str, settings: Mapping[str, Any], *data: Any
) -> pathlib.Path:
    """The given folder, or one under runs/ that only this job, settings and data lead to."""
    if workdir is not None:
        return pathlib.Path(workdir)
    run = json.dumps(workdirs.describe(settings, *data), sort_keys=True)
    return pathlib.Path("runs", f"{job}-{hashlib.sha256(run.encode()).hexdigest()[:8]}")


def write_summary(
    folder: pathlib.Path, settings: Mapping[str, Any], metrics: Mapping[str, Any]
) -> None:
    """Writes metrics.json, and settings.flags, which `--flagfile` reads back."""
    lines = []
    for name, value in settings.items():
        if isinstance(value, bool):
            lines.append(f"--{name}" if value else f"--no{name}")
        elif isinstance(value, tuple | list):
            lines.append(f"--{name}={','.join(map(str, value))}")
        elif value is not None:
            lines.append(f"--{name}={value}")
    atomic.write_text(folder / "settings.flags", "\n".join(lines) + "\n")
    atomic.write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")


def tell(notes: Iterable[str]) -> None:
    """Prints what the user should know, apart from the results."""
    for note in dict.fromkeys(notes) if processes.is_first() else ():
        print(f"Note: {note}", file=sys.stderr)


def _define_flags(source: Callable[..., Any], skip: Collection[str]) -> list[str]:
    """Defines a flag for each keyword argument that a command line can express."""
    documented = docstring_parser.parse(inspect.getdoc(source) or "").params
    helps = {item.arg_name: " ".join((item.description or "").split()) for item in documented}
    names = []
    for name, parameter in inspect.signature(source, eval_str=True).parameters.items():
        if name in skip or parameter.default is parameter.empty:
            continue
        parser = _parser(parameter.annotation)
        text, module = helps.get(name, ""), sys.argv[0]  # --help lists the program's own flags.
        if isinstance(parser, flags.BooleanParser):
            flags.DEFINE_bool(name, parameter.default, text, module_name=module)
        elif parser is not None:
            listed = isinstance(parser, _ListParser)
            serializer: Any = flags.ListSerializer(",") if listed else flags.ArgumentSerializer()
            flags.DEFINE(parser, name, parameter.default, text, flags.FLAGS, serializer, module)
        else:
            continue
        names.append(name)
    return names


def _parser(annotation: Any) -> flags.ArgumentParser | None:
    union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    members = typing.get_args(annotation) if union else (annotation,)
    kinds = [str if typing.get_origin(x) is typing.Literal else x for x in members]
    for kind, parser in _PARSERS.items():
        if kind in kinds:
            return parser()
    for kind in kinds:
        if typing.get_origin(kind) in (tuple, list, collections.abc.Sequence):
            return _ListParser(typing.get_args(kind)[0])
    return flags.BooleanParser() if bool in kinds else None


def _cache_compilations() -> None:
    """Lets a second run start without compiling, unless the user has set JAX's cache up."""
    # An entry that a kill or a full disk cut short only costs a compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(pooch.os_cache("rll_jax") / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _expanded(value: Any) -> Any:
    """A shell leaves the tilde in --data=~/table.csv as it is."""
    at_home = isinstance(value, str) and value.startswith("~/")
    return str(pathlib.Path(value).expanduser()) if at_home else value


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
