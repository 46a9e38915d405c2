"""rll-classify: trains classifiers on a table or on images, and compares their losses."""

from rll_jax import Classifier
from rll_jax.io.tables import CALLERS_OPTIONS, read_table
from rll_jax.workflows.classify import run

from . import cli


def main() -> None:
    """The entry point."""
    skip = "random_state", *CALLERS_OPTIONS
    cli.launch(run, Classifier, read_table, skip=skip, distributed=True, keeps_memory=False)


if __name__ == "__main__":
    main()
