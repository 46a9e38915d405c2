"""How each of `TopicModel`'s models is started, trained and read."""

from rll_jax.estimators.topics.dynamic_etm import DynamicETMRecipe
from rll_jax.estimators.topics.etm import ETMRecipe
from rll_jax.estimators.topics.lda import LDARecipe
from rll_jax.estimators.topics.neural import NeuralRecipe
from rll_jax.estimators.topics.recipe import Recipe

RECIPES: dict[str, type[Recipe]] = {
    "lda": LDARecipe,
    "neural": NeuralRecipe,
    "etm": ETMRecipe,
    "dynamic_etm": DynamicETMRecipe,
}
