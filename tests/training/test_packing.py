import numpy as np
import pytest
from scipy import sparse

from rll_jax.training import packing


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    density = rng.beta(0.5, 5, (203, 1))
    dense = (rng.random((203, 400)) < density) * rng.integers(1, 5, (203, 400))
    dense[0], dense[1] = 0, 1
    return sparse.csr_matrix(dense)


@pytest.mark.parametrize("batch_size", [1, 7, 64, 1000])
def test_an_epoch_holds_every_document_once_in_one_shape(counts, batch_size):
    packer = packing.Packer(counts, batch_size)
    batches = list(packer.batches(3))
    rebuilt = np.zeros(counts.shape)
    for batch in batches:
        np.add.at(rebuilt, (batch.documents[batch.owners][:, None], batch.words), batch.counts)
        assert (np.diff(batch.owners) >= 0).all()
    np.testing.assert_array_equal(rebuilt, counts.toarray())
    members = [batch.documents[batch.documents >= 0] for batch in batches]
    assert sorted(np.concatenate(members)) == list(range(203))
    sizes = list(map(len, members))
    assert max(sizes) <= min(batch_size, min(sizes) + 1)
    assert len(batches) == packer.num_batches
    assert len({tuple(x.shape for x in batch) for batch in batches}) == 1


def test_a_seed_fixes_the_batches(counts):
    packer = packing.Packer(counts, 32)
    first, again, other = (next(packer.batches(seed)).documents for seed in [(0, 1), (0, 1), 2])
    np.testing.assert_array_equal(first, again)
    assert set(first) != set(other)


def test_every_document_is_as_likely_to_be_in_the_first_batch(counts):
    packer = packing.Packer(counts, 51)
    drawn = np.concatenate([next(packer.batches(seed)).documents for seed in range(1000)])
    np.testing.assert_allclose(np.bincount(drawn[drawn >= 0]) / 1000, 0.25, atol=0.06)


def test_skewed_lengths_need_little_padding(counts):
    rows = sum(len(batch.owners) for batch in packing.Packer(counts, 64).batches())
    assert rows < 1.2 * packing.rows_needed(counts).sum()


def test_no_documents_make_no_batches():
    assert not list(packing.Packer(sparse.csr_matrix((0, 5)), 8).batches())


def test_documents_that_do_not_fit_are_refused(counts):
    with pytest.raises(ValueError, match="25 rows do not fit"):
        packing.pack(counts, np.array([1]), 8, 24)


def test_few_shapes_hold_every_document_however_long():
    lengths = np.append(np.random.default_rng(0).integers(0, 90, 38), [70_000, 0])
    counts = sparse.vstack([sparse.csr_matrix(np.arange(70_000) < n) for n in lengths] * 40, "csr")
    batches = list(packing.in_few_shapes(counts, np.arange(1600)))
    documents = np.concatenate([batch.documents for batch in batches])
    assert documents[documents >= 0].tolist() == list(range(1600))
    assert sum(int(batch.counts.sum()) for batch in batches) == counts.nnz
    assert len({batch.words.shape for batch in batches}) <= 4
