"""rll-topics: from raw text to a saved topic model and a report."""

from rll_jax import TopicModel
from rll_jax.io.tables import CALLERS_OPTIONS, read_table
from rll_jax.workflows.topics import run

from . import cli


def main() -> None:
    """The entry point."""
    cli.launch(
        run, TopicModel, read_table, skip=("random_state", *CALLERS_OPTIONS), distributed=True
    )


if __name__ == "__main__":
    main()
