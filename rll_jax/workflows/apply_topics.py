"""A saved topic model on new texts: their proportions and novelty, and a report on what is new."""

import dataclasses
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from rll_jax import notes, options
from rll_jax.errors import InputError
from rll_jax.estimators.topics import copies, new_themes
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.estimators.topics.novelty import NewDocuments
from rll_jax.evaluation import effects, topic_summaries
from rll_jax.io.corpora import Corpus
from rll_jax.preprocessing.documents import Documents
from rll_jax.reports import new_texts, page, spreadsheet
from rll_jax.workflows import report_folders, topic_report
from rll_jax.workflows.jobs import ApplyJob
from rll_jax.workflows.results import Context, Report

_QUOTES = 3
_STRANGEST = 5
_QUOTE_LENGTH = 400


class ApplyingTopics:
    """Answers for batches of a job's texts, and keeps what its report needs of them.

    Raises:
        InputError: If the report's folder does not suit.
    """

    def __init__(self, model: FittedTopics, job: ApplyJob) -> None:
        if job.day_first is not None:
            its_options = dataclasses.replace(model.options, day_first=job.day_first)
            model = dataclasses.replace(model, options=its_options)
        report_folders.check(job, new_texts.TABLES)
        self.model, self._job = model, job
        self._moments = np.zeros((3, len(model.edits.names)))
        self._sample = _Sample()
        self._seen: set[int] = set()

    def results(self, corpus: Corpus) -> dict[str, Any]:
        """The output's rows, by column."""
        model = self.model
        documents = model.ready(model.reader.read(corpus, name=str(self._job.data)))
        new = NewDocuments.of(model, documents)
        texts = topic_report.whole_texts(documents, model.edits.proportions(new.assigned.shares))
        wording = "{count:,} documents have no known word, and got the prior's proportions."
        notes.add(notes.Note.of(wording, count=np.count_nonzero(texts.is_empty)))
        if self._job.report:
            is_first = self._are_first(corpus)
            shares = texts.proportions[is_first & copies.are_counted(documents, model.options)]
            self._moments += [(shares.astype(float) ** power).sum(0) for power in range(3)]
            is_wanted = is_first[documents.text_numbers] & (new.lengths > 0)
            self._sample.add(documents, texts.ids, is_wanted)
        first = texts.table(model.edits.names, {})
        last = spreadsheet.beside(first, {"novelty": new.novelty_by_text()})
        last = {name: last[name] for name in last.keys() - first.keys()}
        return spreadsheet.beside(first, corpus.kept, taken=list(last)) | last

    def finish(self, said: Sequence[str]) -> pathlib.Path | None:
        """Writes any report with the run's notes, and returns its page."""
        job, model = self._job, self.model
        if not job.report:
            return None
        if (documents := self._sample.documents()) is None:
            raise InputError(f"{job.data} holds no word, so there is nothing to `report` on.")
        with notes.silenced():  # They were given for each batch.
            new = NewDocuments.of(model, documents)
        themes, changes = new_themes.Themes.of(new), self._changes()
        context = Context(str(job.data), said, "", options.changed(job), (), job.title)
        results = new_texts.Results(
            texts=self._sample.texts,
            searched=documents.text_numbers.max() + 1,
            names=topic_report.numbered_names(model),
            changes=changes,
            **_theme_results(new, themes),
            **context.about("What is new"),
        )
        metrics = {"texts": results.texts, "new_themes": len(results.themes)}
        return Report(new_texts.build(results), metrics, context.settings).save(job.report)

    def _are_first(self, corpus: Corpus) -> np.ndarray:
        """Whether each text counts, where copies in any batch count once."""
        if not self.model.options.deduplicate or corpus.texts is None:
            return np.ones(len(corpus), bool)
        are_first = []
        for key in (hash(text.strip()) for text in corpus.texts):
            are_first.append(key not in self._seen)
            self._seen.add(key)
        return np.array(are_first, bool)

    def _changes(self) -> pd.DataFrame:
        """The training texts' spread is not kept, so that of the new ones stands in for it."""
        usual, edits = self.model.baseline, self.model.edits
        count, before = self._moments[0, 0], edits.proportions(usual.shares[None])[0]
        shares, squares = self._moments[1:] / max(count, 1)
        errors = np.full_like(shares, np.nan)
        if not usual.texts:
            notes.doubt(
                "This model has no record of its training texts, so their shares are guessed from "
                "its topics, and the changes have no intervals. Fit it again for those."
            )
        elif count > 1:
            variances = (squares - shares**2).clip(1e-24) * count / (count - 1)
            # A topic that is now absent has no spread, though it had one in training.
            variances *= (before / shares.clip(1e-12)).clip(1)
            errors = np.sqrt(variances * (1 / count + 1 / usual.sampled_texts))
        change, spread = shares - before, stats.t(max(count - 1, 1))
        margins = spread.ppf(0.975) * errors
        columns = {"topic": range(len(shares)), "name": edits.names, "training_share": before}
        columns |= {"share": shares, "estimate": change, "low": change - margins}
        q_values = effects.q_values(2 * spread.sf(np.abs(change) / errors))
        return pd.DataFrame(columns | {"high": change + margins, "q_value": q_values})


class _Sample:
    """A random sample of whole texts' documents, from any number of batches."""

    def __init__(self) -> None:
        self.texts, self._rng = 0, np.random.default_rng(0)
        self._parts: list[tuple[Documents, np.ndarray]] = []

    def add(self, documents: Documents, ids: Any, is_wanted: np.ndarray) -> None:
        texts = documents.text_numbers
        tickets = self._rng.random(len(ids))[texts]
        named = dataclasses.replace(documents, ids=[ids[text] for text in texts])
        rows = np.flatnonzero(is_wanted)
        self.texts += len(np.unique(texts[rows]))
        parts = [*self._parts, (named.take(rows), tickets[rows])]
        drawn = np.sort(np.concatenate([tickets for _, tickets in parts]))
        last = drawn[: new_themes.MOST_DOCUMENTS].max(initial=0)
        self._parts = [(x.take(np.flatnonzero(t <= last)), t[t <= last]) for x, t in parts]

    def documents(self) -> Documents | None:
        if not self.texts:
            return None
        parts, first = [x for x, _ in self._parts], self._parts[0][0]
        days = [x.dates.days for x in parts if x.dates]
        vectors = [x.embeddings for x in parts if x.embeddings is not None]
        return dataclasses.replace(
            first,
            texts=None if first.texts is None else [text for x in parts for text in x.texts],
            counts=sparse.vstack([x.counts for x in parts], "csr"),
            ids=[name for x in parts for name in x.ids or ()],
            groups=None,
            dates=first.dates and first.dates._replace(days=np.concatenate(days)),
            sources=pd.factorize(np.concatenate([tickets for _, tickets in self._parts]))[0],
            embeddings=np.vstack(vectors) if vectors else None,
        )


def _theme_results(new: NewDocuments, themes: new_themes.Themes) -> dict[str, Any]:
    """The fields of `Results` that hold themes and texts."""
    documents, labels, novelty = new.documents, themes.labels, new.novelty()
    ids = np.array(documents.ids, object)
    prose = [""] * len(ids) if documents.texts is None else documents.prose(has_markup=False)
    lengths = new.lengths * ~topic_summaries.repeated(prose)

    def quotes(scores: np.ndarray, is_wanted: np.ndarray, count: int) -> list[new_texts.Quote]:
        (rows,) = topic_summaries.typical_documents(scores[:, None], lengths * is_wanted, count)
        shown = (row for row in rows if row >= 0 and prose[row])
        return [new_texts.Quote(ids[x], page.shorten(prose[x], _QUOTE_LENGTH)) for x in shown]

    members = pd.DataFrame({"text": documents.text_numbers, "id": ids, "theme": labels})
    members = members.assign(novelty=novelty)[labels >= 0].drop_duplicates(["text", "theme"])
    sizes = np.bincount(members["theme"], minlength=themes.shares.shape[1])
    return {
        "themes": [
            new_texts.Theme(sizes[k], words, quotes(themes.shares[:, k], labels == k, _QUOTES))
            for k, words in enumerate(themes.leading_words(12))
        ],
        "members": {name: members[name].to_numpy() for name in ("id", "theme", "novelty")},
        "strangest": quotes(novelty, labels < 0, _STRANGEST),
    }
