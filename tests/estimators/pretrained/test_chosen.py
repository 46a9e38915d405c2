"""A saved model finds its encoder again, and reads it as it did when it was fitted."""

import errno
import fnmatch
import json
import shutil
import types
from unittest import mock

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import errors

from rll_jax import Encoder, InputError
from rll_jax.estimators.pretrained import hub, opening
from rll_jax.estimators.pretrained.chosen import Chosen

TEXTS = ["Cat naps", "stock falls " * 5]
OLD, NEW = "a" * 40, "b" * 40


def refusal(kind, status):
    return kind("refused", response=mock.Mock(status_code=status, headers={}))


def forget():
    for remembered in (hub._download, hub._commit_on_hub, opening._load):
        remembered.cache_clear()


class Hub:
    """Stands in for the client: one model's commits, of which the last is the newest."""

    def __init__(self, cache, commits):
        self.cache, self.commits, self.main, self.error = cache, commits, None, None

    def __call__(self, name, *, revision, allow_patterns, local_files_only=False, **_):
        if local_files_only:
            folder = self.cache / str(revision or self.main)
            if not folder.is_dir():
                raise errors.LocalEntryNotFoundError("not in the cache")
            return str(folder)
        if self.error:
            raise self.error
        if revision is None:
            revision = self.main = [*self.commits][-1]
        if revision not in self.commits:
            raise refusal(errors.RevisionNotFoundError, 404)
        for path in self.commits[revision].rglob("*.*"):
            file = path.relative_to(self.commits[revision])
            if any(fnmatch.fnmatch(str(file), pattern) for pattern in allow_patterns):
                (self.cache / revision / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, self.cache / revision / file)
        return str(self.cache / revision)


@pytest.fixture
def upstream(bert, tmp_path, monkeypatch):
    client = Hub(tmp_path / "cache", {OLD: bert})
    monkeypatch.setattr(huggingface_hub, "snapshot_download", client)
    forget()
    yield client
    forget()


def vectors(saved, option=None):
    """What a new process makes of a saved record."""
    forget()
    restored = Chosen.restore({"encoder": json.loads(json.dumps(saved))}, {})
    return restored.embed(TEXTS, types.SimpleNamespace(encoder=option, workdir=None, progress=None))


def released(folder, name):
    """The record that the formats 1 and 2 hold."""
    digest = Chosen.of(folder, TEXTS).digest
    recipe = "mean pooling, windows of 8, prompt ''"
    return {"name": name, "digest": digest, "reads": "texts", "width": 16, "recipe": recipe}


def test_new_weights_upstream_do_not_lock_a_saved_model_out(upstream, variant):
    saved = Chosen.of("some/model", TEXTS).to_json()
    expected = vectors(saved)
    path = variant({}) / "model.safetensors"
    weights = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file({k: x + 1 for k, x in weights.items()}, path)
    upstream.commits[NEW] = path.parent
    shutil.rmtree(upstream.cache)
    for option in (None, "auto", "some/model"):
        np.testing.assert_array_equal(vectors(saved, option), expected)
    assert (saved["commit"], Chosen.of("some/model", TEXTS).commit) == (OLD, NEW)


def test_the_newest_commit_serves_where_the_saved_one_is_gone(upstream, bert):
    saved = Chosen.of("some/model", TEXTS).to_json()
    upstream.commits = {NEW: bert}
    shutil.rmtree(upstream.cache)
    np.testing.assert_allclose(vectors(saved), Encoder(bert).transform(TEXTS), atol=1e-6)


def test_the_cache_answers_when_the_network_refuses(upstream):
    saved = Chosen.of("some/model", TEXTS).to_json()
    expected = vectors(saved)
    upstream.error = RuntimeError("403 from the proxy")
    np.testing.assert_array_equal(vectors(saved), expected)
    assert Chosen.of("some/model", TEXTS).to_json() == saved
    (upstream.cache / OLD / "model.safetensors").unlink()
    with pytest.raises(InputError, match="cannot be reached"):
        vectors(saved)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (refusal(errors.GatedRepoError, 401), "is gated. Ask for access"),
        (refusal(errors.GatedRepoError, 403), "is gated. Ask for access"),
        (refusal(errors.RepositoryNotFoundError, 404), "neither a folder nor a model"),
        (refusal(errors.HfHubHTTPError, 403), r"cannot be reached .*status 403"),
        (OSError(errno.ENOSPC, "No space left"), "No space left. Set HF_HOME"),
    ],
)
def test_a_failed_download_is_told_by_its_cause(upstream, error, message):
    upstream.error = error
    with pytest.raises(InputError, match=message):
        Encoder("some/model").transform(TEXTS)


def test_e5_keeps_its_prefix_in_a_folder_of_another_name(bert, variant):
    chosen = Chosen.of(variant({}, "e5-small-v2"), TEXTS)
    found = vectors(chosen.to_json(), bert)
    np.testing.assert_allclose(found[:1], Encoder(bert).transform(["query: cat naps"]), atol=1e-6)
    plain = Chosen.of(bert, TEXTS)
    assert chosen.identity != plain.identity == plain.digest


def test_a_released_model_needs_no_commit_and_gets_no_prefix(upstream, bert):
    found = vectors(released(bert, "intfloat/e5-small-v2"))
    np.testing.assert_allclose(found, Encoder(bert).transform(TEXTS), atol=1e-6)


def test_a_released_model_follows_no_setting_that_its_release_did_not(bert, variant):
    usage = {"prompts": {"topic": "the "}, "default_prompt_name": "topic"}
    usage |= {"truncate_dim": 4, "model_type": "CrossEncoder"}
    files = {"config_sentence_transformers.json": usage}
    folder = variant(files | {"1_Pooling/config.json": {"include_prompt": False}})
    saved = released(bert, str(folder)) | {"recipe": "mean pooling, windows of 8, prompt 'the '"}
    expected = Encoder(bert).transform([f"the {text}" for text in TEXTS])
    np.testing.assert_allclose(vectors(saved), expected, atol=1e-6)


def test_other_casing_is_refused_by_a_saved_model(bert, variant):
    cased = variant({"sentence_bert_config.json": {"do_lower_case": False}})
    with pytest.raises(InputError, match=r"was fitted with .*lower case"):
        vectors(Chosen.of(bert, TEXTS).to_json(), cased)
