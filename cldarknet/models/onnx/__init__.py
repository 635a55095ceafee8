"""ONNX files of YOLOs and of classifiers."""
