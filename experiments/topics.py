"""rll-topics: from raw text to a saved topic model and a report."""

from rll_jax.estimators.topics.options import TopicOptions
from rll_jax.io.tables import TableOptions
from rll_jax.workflows.jobs import TopicsJob
from rll_jax.workflows.topics import run

from . import cli

_GROUPS = {
    "To begin": "data text_column model num_topics encoder workdir title",
    "Your columns": "id_column keep_columns group_column effects cluster_column",
    "Words": "language phrases lemmas negations deduplicate extra_stop_words keep_words "
    "stop_words paragraphs max_words min_documents max_share",
    "Steering and checking": "seeds topic_names split_topics merge_topics drop_topics stability "
    "start_from new_topics seed",
    "Over time": "time_column period day_first track_words topic_drift",
}


def main() -> None:
    """The entry point."""
    cli.launch(run, TopicsJob, TopicOptions, TableOptions, distributed=True, groups=_GROUPS)


if __name__ == "__main__":
    main()
