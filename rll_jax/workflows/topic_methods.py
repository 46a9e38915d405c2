"""A paragraph on how a topic report was made, for the methods of a paper."""

import jax

import rll_jax
from rll_jax.estimators.topics import seeding
from rll_jax.estimators.topics.fitted import FittedTopics
from rll_jax.reports.topic_results import Results

_MODELS = {
    "lda": ("latent Dirichlet allocation", "Blei, Ng and Jordan, Latent Dirichlet Allocation"),
    "etm": (
        "an embedded topic model",
        "Dieng, Ruiz and Blei, Topic Modeling in Embedding Spaces",
    ),
    "dynamic_etm": (
        "a dynamic embedded topic model",
        "Dieng, Ruiz and Blei, The Dynamic Embedded Topic Model",
    ),
    "neural": (
        "a neural topic model",
        "Dieng, Cho, Blei and LeCun, Learning with Reflective Likelihoods",
    ),
}
_ERRORS = (
    "Bell and McCaffrey, Bias Reduction in Standard Errors for Linear Regression with Multi-Stage "
    "Samples"
)
_DISCOVERIES = "Benjamini and Hochberg, Controlling the False Discovery Rate"
_SMOOTHS = "Wood, Generalized Additive Models"
_TESTS = (
    "Box, Some Theorems on Quadratic Forms Applied in the Study of Analysis of Variance Problems"
)
_WORDING = "Monroe, Colaresi and Quinn, Fightin' Words"
# The settings that shape the topics most, among them all that depart from the papers.
_SETTINGS = (
    *("epochs", "batch_size", "learning_rate", "start", "objective", "word_prior"),
    *("proportion_prior", "prior_std", "embedding_size", "inference_steps", "coherence_weight"),
    *("diversity_weight", "topic_drift", "share_drift"),
)


def paragraph(model: FittedTopics, results: Results) -> str:
    """The text, and after a blank line its numbered references."""
    references: list[str] = []

    def cite(work: str) -> str:
        references.extend([work] if work not in references else [])
        return f"[{references.index(work) + 1}]"

    name, paper = _MODELS[model.settings.name]
    share = results.settings.get("test_share")
    resolved, unused = model.resolved, model.unused
    settings = [f"{x}={resolved[x]}" for x in _SETTINGS if x in resolved and x not in unused]
    seed, texts = model.options.random_state, results.is_counted.sum()
    related = "with texts taken to be independent" if results.clusters is None else "with clusters"
    sampled = f", drawn at random from {results.sampled_from:,}" if results.sampled_from else ""
    sentences = [
        f"We fitted {name} {cite(paper)} with {model.settings.num_topics} topics, using rll_jax "
        f"{rll_jax.__version__} on JAX {jax.__version__} (seed={seed}, {', '.join(settings)}).",
        _update(results),
        f"A random {share:.0%} of the texts was held out of training." if share else "",
        *_preparation(model, results),
        f"Shares are means over {texts:,} texts{sampled}, each of which counts once. Their 95% "
        f"intervals use CR2 errors {cite(_ERRORS)}, {related}, and take the topics as known.",
    ]
    if results.effects is not None:
        sentences += [
            "Each topic's share was regressed on covariates by least squares.",
            results.effects_note,
            f"P-values were corrected across the topics {cite(_DISCOVERIES)}.",
        ]
        if "curve" in results.effects:
            sentences.append(
                "Smooths are cubic splines. Unless their degrees of freedom were given, they are "
                f"penalised, with a smoothness chosen for each topic by REML {cite(_SMOOTHS)}."
            )
    if results.tests is not None:
        sentences.append(f"Terms were tested jointly, with Box's approximation {cite(_TESTS)}.")
    if results.wording is not None:
        sentences.append(f"Groups' wording was compared by log-odds ratios {cite(_WORDING)}.")
    listed = (f"[{number}] {work}." for number, work in enumerate(references, 1))
    return "\n".join([" ".join(filter(None, sentences)), "", *listed, ""])


def _update(results: Results) -> str:
    if not results.settings.get("start_from"):
        return ""
    count = results.settings.get("new_topics")
    added = f", and added {count} of the topics" if count else ""
    return f"This fit carried on from a model of earlier texts{added}."


def _preparation(model: FittedTopics, results: Results) -> list[str]:
    options, vocabulary = model.options, model.vocabulary
    steps = {
        "stop words were left out": vocabulary.is_chosen and options.stop_words is not None,
        "words took their dictionary forms": options.lemmas,
        "phrases counted as words": options.phrases,
        "negations were joined to their words": options.negations,
        "exact copies of a text counted once": options.deduplicate,
        "texts were modelled as paragraphs": results.whole is not None,
    }
    done = "".join(f"; {step}" for step, is_done in steps.items() if is_done)
    sentences = [f"The vocabulary had {len(vocabulary):,} words{done}."]
    if model.guide:
        source = f" from {model.encoder.name.rpartition('/')[2]}" if model.encoder else ""
        sentences.append(f"The documents' embeddings{source} guided the topics.")
    if seeds := seeding.by_name(options.seeds):
        sentences.append(f"Seed words steered the first topics ({seeding.spell(seeds)}).")
    if results.origins:
        sentences.append(f"Splitting, merging or dropping topics left {len(results.origins)}.")
    return sentences
