"""`TopicModel`, and how each of its models is started, trained and read."""
