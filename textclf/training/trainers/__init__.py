"""The ways to turn a plan into a trained model. A recipe names one with its `trainer` setting."""
