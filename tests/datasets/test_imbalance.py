import numpy as np
import pytest

from rll_jax.data import imbalance
from rll_jax.errors import InputError

LABELS = np.arange(60_000) % 10


@pytest.mark.parametrize("level", [1, 2, 10])
def test_digits_below_the_level_keep_five_examples(level):
    train, unused = imbalance.imbalanced_split(LABELS, level, seed=0)
    assert np.bincount(LABELS[train]).tolist() == [5] * (level - 1) + [5000] * (11 - level)
    np.testing.assert_array_equal(np.sort(np.concatenate([train, unused])), np.arange(60_000))


def test_a_rare_share_is_a_thousandth():
    train, _ = imbalance.imbalanced_split(LABELS, 5, seed=0, rare="share")
    assert np.bincount(LABELS[train]).tolist() == [30] * 4 + [5000] * 6


def test_the_seed_decides_the_draw():
    first, again, other = (imbalance.imbalanced_split(LABELS, 3, seed=s)[0] for s in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_matched_test_set_has_the_training_proportions_and_every_class():
    train = np.repeat([0, 1, 2], [1, 2500, 5000])
    test = np.arange(3000) % 3
    matched = imbalance.matched_indices(test, train, seed=0)
    assert np.bincount(test[matched]).tolist() == [1, 500, 1000]


@pytest.mark.parametrize("level", [0, 11])
def test_a_level_out_of_range_is_refused(level):
    with pytest.raises(InputError, match="from 1 to 10"):
        imbalance.imbalanced_split(LABELS, level, seed=0)
