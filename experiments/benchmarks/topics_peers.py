"""Other programs' topic models, each as `(counts, num_topics, seed) -> [K, V] topics`.

Each imports its package when it is chosen, so that only the peers asked for need be installed.
"""

import importlib.util
import pathlib
import runpy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

Fit = Callable[[sparse.csr_matrix, int, int], np.ndarray]


def tomotopy_lda() -> Fit:
    """Collapsed Gibbs sampling, 300 sweeps on all cores."""
    import tomotopy

    def fit(counts: sparse.csr_matrix, num_topics: int, seed: int) -> np.ndarray:
        model = tomotopy.LDAModel(k=num_topics, seed=seed)
        tokens = np.repeat(np.arange(counts.shape[1]).astype(str)[counts.indices], counts.data)
        for document in np.split(tokens, np.asarray(counts.sum(1)).ravel().cumsum()[:-1]):
            model.add_doc(document.tolist())
        model.train(300)
        topics = np.zeros((num_topics, counts.shape[1]))
        columns = list(map(int, model.used_vocabs))
        topics[:, columns] = [model.get_topic_word_dist(k) for k in range(num_topics)]
        return topics

    return fit


def scikit_learn_lda() -> Fit:
    """Batch variational inference, 30 passes on all cores."""
    from joblib.externals import loky
    from sklearn.decomposition import LatentDirichletAllocation

    def fit(counts: sparse.csr_matrix, num_topics: int, seed: int) -> np.ndarray:
        model = LatentDirichletAllocation(num_topics, max_iter=30, n_jobs=-1, random_state=seed)
        weights = model.fit(counts).components_
        loky.get_reusable_executor(reuse=True).shutdown()  # Or the exit waits five minutes for it.
        return weights / weights.sum(1, keepdims=True)

    return fit


def gensim_lda() -> Fit:
    """Online variational inference, 10 passes."""
    from gensim import matutils, models

    def fit(counts: sparse.csr_matrix, num_topics: int, seed: int) -> np.ndarray:
        corpus = list(matutils.Sparse2Corpus(counts, documents_columns=False))
        words = {column: str(column) for column in range(counts.shape[1])}
        return models.LdaModel(corpus, num_topics, words, passes=10, random_state=seed).get_topics()

    return fit


def embedded_topic_model() -> Fit:
    """That package's PyTorch network with the published settings, 150 epochs."""
    import torch

    # The package's own imports need libraries that its network does not.
    package: Any = importlib.util.find_spec("embedded_topic_model")
    network = runpy.run_path(str(pathlib.Path(package.origin).parent / "models/model.py"))["Model"]

    def fit(counts: sparse.csr_matrix, num_topics: int, seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        model = network("cpu", num_topics, counts.shape[1], 800, 300, 300, "relu", enc_drop=0.0)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=1.2e-6)
        dense = torch.from_numpy(counts.astype(np.float32).toarray())
        for _ in range(150):
            for rows in torch.randperm(len(dense)).split(1000):
                batch = dense[rows]
                reconstruction, kl = model(batch, batch / batch.sum(1, keepdim=True))
                optimizer.zero_grad()
                (reconstruction + kl).backward()
                optimizer.step()
        return model.get_beta().detach().numpy()

    return fit
