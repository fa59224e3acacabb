"""Native TensorRT, from 10.3 on, with strongly typed engines. It needs no ONNX Runtime."""
