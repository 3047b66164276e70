"""The transform of a generation as one ONNX file, which needs neither this package nor the store."""
