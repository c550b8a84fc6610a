"""Pre-trains an encoder on unlabelled texts, by masking tokens, words, phrases, entities or sentiment words."""
