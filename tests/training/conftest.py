import multiprocessing

import pytest

# Imports are most of a short process's cost, so children are forked from one that has made them.
_IMPORTS = ["rll_jax.experiments.classify", "rll_jax.training.journal", "pytest"]
_CHILD = """
import os, runpy
os.chdir(folder)
for stream in (1, 2):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
runpy.run_path(file)[name](*arguments)
"""


class Child:
    """Calls a test module's function in a process where JAX has not started."""

    def __init__(self, log, folder, function, *arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_IMPORTS)
        names = {"file": function.__code__.co_filename, "name": function.__name__}
        names |= {"folder": folder, "log": log, "arguments": arguments}
        self._log, self.process = log, context.Process(target=exec, args=(_CHILD, names))
        self.process.start()

    def wait(self):
        """Returns the exit status, and all that the process printed."""
        self.process.join(900)
        return self.process.exitcode, self._log.read_text()


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    children = []

    def start(folder, function, *arguments):
        children.append(Child(tmp_path_factory.mktemp("log") / "log", folder, function, *arguments))
        return children[-1]

    yield start
    for child in children:
        child.process.kill()
