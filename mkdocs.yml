site_name: rll_jax
site_description: Reflective likelihoods and structured generative models in JAX
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
validation:
  anchors: warn
  omitted_files: warn
hooks: [docs/notebook_pages.py]
watch: [notebooks]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/option_defaults.py]
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            inherited_members: true
            members_order: source
nav:
  - Home: index.md
  - Tutorials: # docs/notebook_pages.py makes each from the notebook of that name.
      - tutorials/losses.md
      - tutorials/service.md
      - tutorials/speeches.md
      - tutorials/reviews.md
      - tutorials/imbalanced_mnist.md
      - tutorials/lima.md
  - Using it:
      - api.md
      - examples.md
      - classifier.md
      - labels.md
      - regressor.md
      - serving.md
      - onnx.md
      - topics.md
      - themes.md
      - encoders.md
      - binaries.md
      - inputs.md
      - texts.md
      - images.md
      - large_data.md
      - devices.md
      - upgrading.md
  - What it gains:
      - methods.md
      - results.md
      - imbalanced_mnist.md
      - performance.md
  - reference.md
  - architecture.md
