"""What is fitted to the training data and saved with a model: features, words, periods, scaling."""
