import subprocess
import sys

SIGNALLED_IN_A_FINALISER = """
import signal, time
from rll_jax.experiments import cli

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def run():
    Garbage()
    for _ in range(1000):
        time.sleep(0.01)

cli.launch(run)
"""


def test_a_signal_that_lands_in_a_finaliser_still_stops_the_run():
    done = subprocess.run([sys.executable, "-c", SIGNALLED_IN_A_FINALISER], capture_output=True)
    assert done.returncode == 143
    assert b"Traceback" not in done.stderr
