"""The edits of a command line. All go by the numbers from before any, and 3.2 is a part of 3."""

import dataclasses
import re
from collections.abc import Mapping

from rll_jax.errors import InputError
from rll_jax.estimators.topics import splitting
from rll_jax.estimators.topics.editing import Edits
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.preprocessing.documents import Documents
from rll_jax.workflows.jobs import TopicsJob

OPTIONS = ("topic_names", "split_topics", "merge_topics", "drop_topics")

_PART = re.compile(r"(\d+)\.(\d+)")


def check(job: TopicsJob, before: Edits) -> None:
    """Raises InputError for a fault that need not wait for the end of training."""
    plan = _Plan(job, before)
    edits = plan.named_wholes()
    for topic, parts in plan.splits.items():
        edits = edits.split(topic, range(parts))
    plan.finished(edits)


def make(job: TopicsJob, model: FittedTopics, documents: Documents) -> FittedTopics:
    """Edits a model, given its training documents."""
    plan = _Plan(job, model.edits)
    model = dataclasses.replace(model, edits=plan.named_wholes())
    for topic, parts in plan.splits.items():
        documents = model.ready(documents)
        model = splitting.split(model, topic, documents, parts)
    return dataclasses.replace(model, edits=plan.finished(model.edits))


class _Plan:
    """Names whole topics, then splits, and then names parts, merges and drops."""

    def __init__(self, job: TopicsJob, before: Edits) -> None:
        self._job, self._before = job, before
        pairs = [x.partition(":")[::2] for x in (job.topic_names or "").split(";") if x.strip()]
        if not all(name.strip() for _, name in pairs):
            raise InputError(
                f"`topic_names` is {job.topic_names!r}; write it as '3: Climate; 5: Trade'."
            )
        self._names = {topic.strip(): name for topic, name in pairs}
        # The last topic goes first, so that the others keep their numbers.
        self.splits: Mapping[int, int] = dict(sorted(map(self._split, job.split_topics))[::-1])
        if len(self.splits) < len(job.split_topics):
            raise InputError("`split_topics` names a topic twice.")

    def named_wholes(self) -> Edits:
        wholes = {x: name for x, name in self._names.items() if not _PART.fullmatch(x)}
        return self._before.renamed({self._whole(x): name for x, name in wholes.items()})

    def finished(self, edits: Edits) -> Edits:
        parts = {self._place(x): name for x, name in self._names.items() if _PART.fullmatch(x)}
        merges = [map(self._place, group.split("+")) for group in self._job.merge_topics]
        return edits.renamed(parts).regrouped(merges, map(self._place, self._job.drop_topics))

    def _split(self, spec: str) -> tuple[int, int]:
        topic, colon, parts = str(spec).partition(":")
        if colon and not (parts.strip().isdecimal() and int(parts) >= 2):
            raise InputError(
                f"`split_topics` has {spec!r}; write a topic and its parts, as in 3:2."
            )
        return self._whole(topic), int(parts or 2)

    def _whole(self, topic: str) -> int:
        topic = topic.strip()
        return self._before.number(int(topic) if topic.isdecimal() else topic)

    def _place(self, topic: str) -> int:
        """The number, after the splits, of a whole topic or of a part."""
        match = _PART.fullmatch(topic.strip())
        whole, part = self._whole(match[1] if match else topic), int(match[2]) if match else 1
        if bool(match) != (whole in self.splits) or not 1 <= part <= self.splits.get(whole, 1):
            parts = self.splits.get(whole)
            state = f"has the parts {whole}.1 to {whole}.{parts}" if parts else "is not split"
            raise InputError(f"There is no topic {topic.strip()!r}: topic {whole} {state}.")
        return whole + sum(parts - 1 for x, parts in self.splits.items() if x < whole) + part - 1
