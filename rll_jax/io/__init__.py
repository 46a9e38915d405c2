"""From a path to a typed Arrow table, texts or images. It knows no model and no flag."""
