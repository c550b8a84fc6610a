"""Runs NumPy code on arrays that record it, in ONNX, TensorFlow or Keras."""
