"""What a model's answers to unlabelled texts add up to: shares, drift and accuracy, for each period or group."""
