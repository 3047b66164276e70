"""Write an ONNX graph as arithmetic: `x @ matrix + offset` adds two nodes, and a NumPy operand becomes a constant."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
_IR_VERSION = 8  # of the release that brought that opset, so that older runtimes load the file
_BLOCK_ROWS = 128  # a block's distances to 100,000 landmarks take 50 MB


@dataclass
class Graph:
    """Collects nodes and constants."""

    name: str
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)

    def constant(self, data: Any) -> "Value":
        """Add a constant. As in NumPy, a Python float becomes float64, and an int int64."""
        name = f"{self.name}_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(data), name))
        return Value(self, name)

    def apply(self, operator: str, *operands: Any, outputs: int = 1, **attributes: Any) -> list["Value"]:
        """Add a node, and return its outputs."""
        inputs = [(operand if isinstance(operand, Value) else self.constant(operand)).name for operand in operands]
        names = [f"{self.name}_{operator}_{len(self.nodes)}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return [Value(self, name) for name in names]


@dataclass(frozen=True)
class Value:
    """A tensor of a graph."""

    graph: Graph
    name: str

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """Apply an ONNX operator, with this as its first input."""
        return self.graph.apply(operator, self, *others, **attributes)[0]

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def single(self) -> "Value":
        return self.op("Cast", to=TensorProto.FLOAT)

    def double(self) -> "Value":
        return self.op("Cast", to=TensorProto.DOUBLE)

    def columns(self, start: int, stop: int) -> "Value":
        return self.op("Slice", [start], [stop], [1])

    def total(self, axis: int, *, keepdims: bool = False) -> "Value":
        return self.op("ReduceSum", [axis], keepdims=int(keepdims))

    def smallest(self, count: int) -> tuple["Value", "Value"]:
        """Return the smallest entries of each row in order, and where they are."""
        values, places = self.graph.apply("TopK", self, [count], outputs=2, largest=0)
        return values, places


def blockwise_model(function: Callable[[Value], Value], input_width: int, output_width: int) -> onnx.ModelProto:
    """Make a model that maps "vectors" to "embeddings" a block of rows at a time, so that any batch fits in memory."""
    body = Graph("block")
    start = Value(body, "number").op("Reshape", [1]) * _BLOCK_ROWS
    block = Value(body, "vectors").op("Slice", start, start + _BLOCK_ROWS, [0])
    extended = Value(body, "done").op("SequenceInsert", function(block))
    goes_on = Value(body, "goes_on").op("Identity")
    loop = helper.make_graph(
        body.nodes,
        body.name,
        [_scalar("number", TensorProto.INT64), _scalar("goes_on", TensorProto.BOOL), _sequence("done")],
        [_scalar(goes_on.name, TensorProto.BOOL), _sequence(extended.name)],
        body.constants,
    )

    main = Graph("transform")
    rows = Value(main, "vectors").op("Shape").op("Gather", 0)
    count = ((rows + (_BLOCK_ROWS - 1)) / _BLOCK_ROWS).op("Max", 1)  # an empty batch is one empty block
    blocks = count.op("Loop", True, *main.apply("SequenceEmpty"), body=loop)
    main.nodes.append(helper.make_node("ConcatFromSequence", [blocks.name], ["embeddings"], axis=0))
    inputs = [helper.make_tensor_value_info("vectors", TensorProto.FLOAT, ["batch", input_width])]
    outputs = [helper.make_tensor_value_info("embeddings", TensorProto.FLOAT, ["batch", output_width])]
    graph = helper.make_graph(main.nodes, main.name, inputs, outputs, main.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)


def _scalar(name: str, kind: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, [])


def _sequence(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)
