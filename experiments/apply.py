"""rll-apply: a saved model on new data."""

from rll_jax.io.tables import CALLERS_OPTIONS, read_table
from rll_jax.workflows.apply import run

from . import cli


def main() -> None:
    """The entry point."""
    cli.launch(run, read_table, skip=CALLERS_OPTIONS)


if __name__ == "__main__":
    main()
