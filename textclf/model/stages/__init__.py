"""The steps from the members' logits to a head's probabilities, one in each file."""
