"""An ONNX model that needs no torch, for the tests that are about where and how a model is run."""

import onnx
from onnx import TensorProto, helper


def save_colour_model(path):
    """Save a model whose vector is the mean colour of each quarter, and return the `--features` that name it."""
    pixels = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 3, 16, 16])
    vectors = helper.make_tensor_value_info("pooler_output", TensorProto.FLOAT, ["batch", 12])
    nodes = [
        helper.make_node("AveragePool", ["pixels"], ["quarters"], kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Flatten", ["quarters"], ["pooler_output"]),
    ]
    graph = helper.make_graph(nodes, "colours", [pixels], [vectors])
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)
    return f"onnx:{path}"
