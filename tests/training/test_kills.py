"""rll-classify in real processes that are killed, interrupted or out of disk."""

import functools
import json
import os
import pathlib
import re
import signal
import sys

import jax
import numpy as np
import pytest

from rll_jax import InputError
from rll_jax.experiments import classify
from rll_jax.training import loop

resource = pytest.importorskip("resource")
NETWORK = ("socket.connect", "socket.getaddrinfo")
STEPS = 150
OPTIONS = {"data": "table.npz", "epochs": 5, "steps_per_epoch": STEPS, "dropout": 0.1}


def binary(workdir, number=0, moment=None, file_size=None):
    """Runs the binary, and sends it a signal at a step's number or at a file operation."""
    del os.environ["JAX_COMPILATION_CACHE_DIR"]
    jax.config.update("jax_compilation_cache_dir", None)
    os.environ["XDG_CACHE_HOME"] = os.environ["HOME"] = str(pathlib.Path.cwd())
    jax.monitoring.register_event_listener(lambda x, **_: "cache_" in x and print(x, flush=True))
    if file_size is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    send, advance, calls = functools.partial(os.kill, os.getpid(), number), loop.advance, []

    def counted(step, state, *rest):
        if not calls:
            print(f"first step {state.step}", flush=True)
            # However fast this machine compiles, the step is worth caching.
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        calls.append(None)
        if len(calls) == moment:
            send()
        return advance(step, state, *rest)

    loop.advance = counted
    sys.addaudithook(lambda event, _: event in NETWORK and sys.exit(f"Used the network: {event}"))
    if isinstance(moment, str):
        sys.addaudithook(lambda event, args: re.search(moment, f"{event} {args[:1]}") and send())
    flags = OPTIONS | {"loss": "reflective", "hidden": 8, "workdir": workdir}
    sys.argv = ["rll-classify", *(f"--{name}={value}" for name, value in flags.items())]
    classify.main()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, start):
    folder = tmp_path_factory.mktemp("kills")
    labels = np.arange(60) % 3
    points = np.eye(3)[labels] + np.random.default_rng(0).normal(size=(60, 3))
    np.savez(folder / "table.npz", x=points, y=labels)
    status, output = start(folder, binary, "unbroken").wait()
    assert status == 0 and "cache_misses" in output and "cache_hits" not in output, output
    return folder


def results(workdir):
    manifest = json.loads((workdir / "model" / "model.json").read_text())
    names = sorted(path.name for path in [*workdir.iterdir(), *workdir.glob("model/*")])
    return manifest["arrays_sha256"], manifest["config"]["history"], names


def first_step(output):
    return int(re.search(r"first step (\d+)", output)[1])


def test_a_run_survives_every_kind_of_stop(folder, start):
    def run(*fault):
        status, output = start(folder, binary, "broken", *fault).wait()
        assert "Traceback" not in output, output
        return status, output

    status, output = run(signal.SIGKILL, 50)
    assert status == -signal.SIGKILL
    assert "cache_hits" in output, "A second run starts from the compilation cache."

    status, output = run(signal.SIGINT, 37)
    assert (status, first_step(output)) == (130, 0) and "The same command carries on" in output
    status, output = run(signal.SIGTERM, STEPS)
    assert (status, first_step(output)) == (143, 37) and "The same command carries on" in output

    status, output = run(0, None, 1500)
    assert (status, first_step(output)) == (1, 37 + STEPS) and "File too large" in output
    for moment in (
        r"^open .*checkpoints/\d+\.orbax-checkpoint-tmp.*record",  # A checkpoint is half written.
        r"^shutil.rmtree .*checkpoints/\d+'",  # It is whole, and the last one is still there.
        r"^os.rename .*broken/model/.model",  # The model's arrays are saved, but not its manifest.
    ):
        assert run(signal.SIGKILL, moment)[0] == -signal.SIGKILL, moment
    assert run()[0] == 0
    assert results(folder / "broken") == results(folder / "unbroken")


def test_no_file_of_a_run_is_a_pickle(folder):
    starts = [path.read_bytes()[:2] for path in folder.glob("unbroken/**/*") if path.is_file()]
    assert len(starts) > 10 and not {b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"} & {*starts}


def test_a_second_run_in_one_workdir_is_refused(folder, start, monkeypatch):
    monkeypatch.chdir(folder)
    options = OPTIONS | {"loss": ["reflective"], "hidden": (8,), "workdir": "shared"}
    first = start(folder, binary, "shared", signal.SIGSTOP, 2 * STEPS)
    while first.process.is_alive() and not any(folder.glob("shared/training/*/checkpoints/*")):
        first.process.join(0.05)
    with pytest.raises(InputError, match="another run is using"):
        classify.run(**options)
    while first.process.is_alive():
        os.kill(first.process.pid, signal.SIGCONT)
        first.process.join(0.05)
    with pytest.raises(InputError, match="loss was"):
        classify.run(**options | {"loss": ["focal"]})
    assert results(folder / "shared") == results(folder / "unbroken")
