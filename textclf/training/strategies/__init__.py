"""Ways to train that call several trainers: a search, and going on from a model."""
