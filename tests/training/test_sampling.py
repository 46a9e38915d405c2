import numpy as np

from rll_jax.preprocessing.scaling import Scaling
from rll_jax.training import sampling, splits

LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [90, 9, 1]))


def test_balanced_batches_share_the_classes_and_cycle_through_each():
    rows = sampling.epoch_indices(LABELS, (9, 6), balanced=True, seed=0, epoch=0)
    assert all(np.bincount(batch).tolist() == [2, 2, 2] for batch in LABELS[rows])
    uses = np.bincount(rows.ravel(), minlength=100)
    assert set(uses[LABELS == 1]) == {2}
    assert uses[LABELS == 0].max() == 1


def test_plain_epochs_are_fresh_and_repeatable_permutations():
    first, again, second = (
        sampling.epoch_indices(LABELS, (10, 10), balanced=False, seed=0, epoch=n) for n in (0, 0, 1)
    )
    assert sorted(first.ravel()) == list(range(100))
    assert (first == again).all()
    assert (first != second).any()


def test_only_rare_classes_are_topped_up():
    rows = sampling.epoch_indices(
        LABELS, (100, 50), balanced=False, seed=0, epoch=0, least_per_batch=2
    )
    shares = np.array([0.9, 0.09, 0.04])
    np.testing.assert_allclose(np.bincount(LABELS[rows.ravel()]), 5000 * shares / 1.03, atol=2)
    assert np.ptp(np.bincount(rows.ravel())[LABELS == 0]) <= 2
    assert (LABELS[rows] == 2).any(1).mean() > 0.75


def test_holding_out_is_by_class_and_spares_tiny_ones():
    kept, held = splits.by_class(LABELS, 0.1, seed=0)
    assert np.bincount(LABELS[held], minlength=3).tolist() == [9, 1, 0]
    assert sorted([*kept, *held]) == list(range(100))


def test_scaling_ignores_units_and_survives_constant_columns():
    table = np.random.default_rng(0).lognormal(size=(50, 3)) * [1, 1, 0]
    rescaled = table * [1e-9, 1e9, 1] + [0, 7, 0.1]
    first, second = (Scaling.of_table(x, np.ones(3, bool))(x) for x in (table, rescaled))
    np.testing.assert_allclose(first, second, atol=1e-4)
    np.testing.assert_allclose(first.std(axis=0), [1, 1, 0], atol=1e-5)
