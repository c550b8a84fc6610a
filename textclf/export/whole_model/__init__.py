"""The whole model, from code points or token ids to the answer, in arithmetic that a graph can hold."""
