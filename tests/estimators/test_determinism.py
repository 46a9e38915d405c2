import os
import subprocess
import sys

FIT_AND_SAVE = """
import sys
import numpy as np, pandas as pd, rll_jax
from rll_jax.datasets import sample_corpus

texts = sample_corpus.generate(100)[0]
table = pd.DataFrame({"size": np.arange(30.0) % 7, "colour": ["red", "green", "blue"] * 10})
images = np.random.default_rng(0).random((20, 4, 4))
small = {"hidden_size": 8, "embedding_size": 8, "blocks": (0, 0), "validation_share": 0.0}
for model in (
    rll_jax.TopicModel(num_topics=3, epochs=1, stop_words={"the", "and", "of"}).fit(texts),
    rll_jax.Classifier(hidden=(4,), epochs=1).fit(table, ["yes", "no"] * 15),
    rll_jax.ImageModel("vae", epochs=1, **small).fit(images),
):
    model.save(f"{sys.argv[1]}/{type(model).__name__}")
"""


def test_one_seed_gives_the_same_saved_models_in_any_process(tmp_path):
    saved = []
    for seed in "12":
        command = [sys.executable, "-c", FIT_AND_SAVE, tmp_path / seed]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        saved.append([path.read_bytes() for path in sorted((tmp_path / seed).glob("*/*"))])
    assert len(saved[0]) == 6
    assert saved[0] == saved[1]
