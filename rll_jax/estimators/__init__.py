"""scikit-learn estimators: data, a model and the training loop, with saving and loading."""
