"""Writes a model as ONNX, a SavedModel, a .keras file or an int8 folder."""
