"""rll-images: fits a generative model of images, scores it and shows what it learned."""

from rll_jax import ImageModel
from rll_jax.workflows.images import run

from . import cli


def main() -> None:
    """The entry point."""
    cli.launch(run, ImageModel, skip=("random_state",), distributed=True)


if __name__ == "__main__":
    main()
