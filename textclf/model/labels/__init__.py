"""The kinds of label. Each has a label space, and a decision that turns scores into answers."""
