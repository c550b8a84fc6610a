"""The labelling page of `textclf label`: an app over one SQLite file, with a model that learns beside it."""
