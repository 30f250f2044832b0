"""The reductions from TensorFlow's own ops."""
