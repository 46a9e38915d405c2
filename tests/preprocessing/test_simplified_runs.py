import random

import pyarrow as pa

from rll_jax.preprocessing import tokens

PARTS = [*"aAcC1>'\"-.,:()@/#*<&_é\x1b", "us", "US", "www", "com", "n't", "'s", "dell", "cat"]


def test_a_simplified_run_has_the_same_words():
    rng = random.Random(0)
    runs = {"".join(rng.choices(PARTS, k=rng.choice([2, 3, 4, 5, 20]))) for _ in range(60_000)}
    simple = tokens.simplified(pa.array([run.encode() for run in runs])).to_pylist()
    pairs = zip(runs, (x.decode() for x in simple), strict=True)
    assert [x for x, y in pairs if tokens.tokenize(x) != tokens.tokenize(y)] == []
    assert len({*simple}) < 0.9 * len(runs)
