"""A model as a bundle or as an ONNX graph."""
