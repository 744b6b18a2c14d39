"""ONNX: an integer graph that gives the reference's integers, and the QDQ form that ST's tools import.

Both take the int8 frame [N, C, H, W]. The metadata says how to make it from events, and how to read the outputs.
A graph with states also takes `state`, int8 [N, size] and zero at first, and gives `next_state`.
"""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from eetdeploy.graph.layers import INPUT, VECTOR_OPS, Layer, Pool, Shape
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import model_hash
from eetdeploy.hardware.project import EXACT_ONNX, QDQ_ONNX

OPSET, IR_VERSION = 13, 7


def onnx_files(model: Model) -> dict[str, bytes]:
    return {EXACT_ONNX: _IntegerGraph(model).serialize(), QDQ_ONNX: _QdqGraph(model).serialize()}


class _Builder:
    """Walks the layers. A subclass says how each part is computed."""

    working_type: type

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.scope = INPUT

    def constant(self, value: Any, dtype: type) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"{self.scope}/c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operation: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.scope}/{operation}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, inputs, [name], name, **attributes))
        return name

    def enter(self, frame: str) -> str:
        raise NotImplementedError

    def pool(self, x: str, pool: Pool, shape: Shape) -> str:
        raise NotImplementedError

    def narrow(self, x: str) -> str:
        """Back to the range of int8."""
        raise NotImplementedError

    def weighted(self, x: str, layer: Layer) -> str:
        raise NotImplementedError

    def leave(self, x: str) -> tuple[str, int]:
        raise NotImplementedError

    def int8(self, x: str) -> str:
        raise NotImplementedError

    def rescale(self, x: str, right_shift: int) -> str:
        """Ties go up."""
        raise NotImplementedError

    def _with(self, operation: str, x: str, *values: Any) -> str:
        return self.node(operation, x, *(self.constant(value, self.working_type) for value in values))

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.constant([0, *shape], np.int64))

    def vector(self, layer: Layer, operands: list[str]) -> str:
        if layer.op == "concat":
            return self.node("Concat", *operands, axis=1)
        if layer.op == "onehot":
            best = self.node("ArgMax", self.reshape(operands[0], -1, layer.classes), axis=2)
            chosen = self.node("Equal", best, self.constant(np.arange(layer.classes), np.int64))
            return self.reshape(self._with("Where", chosen, 127, 0), -1, 1, 1)
        gate, a, b = operands
        gate = self._with("Clip", gate, 0, 127)
        share = self.node("Add", gate, self._with("Clip", self._with("Sub", gate, 63), 0, 1))
        return self.node("Add", b, self.rescale(self.node("Mul", self.node("Sub", a, b), share), 7))

    def states(self) -> dict[str, str]:
        tensors, first = {}, 0
        for state in self.model.graph.states:
            part = self.node("Gather", "state", self.constant(first + np.arange(state.size), np.int64), axis=1)
            tensors[state.name], first = self.enter(self.reshape(part, -1, 1, 1)), first + state.size
        return tensors

    def layer(self, layer: Layer, operands: list[str]) -> str:
        self.scope, shape = layer.name, self.model.graph.shapes[layer.inputs[0]]
        if layer.op in VECTOR_OPS:
            return self.narrow(self.vector(layer, operands))
        if layer.pool and layer.pool_first:
            operands = [self.pool(x, layer.pool, shape) for x in operands]
        x = operands[0]
        for operand in operands[1:]:
            x = self.node("Add" if layer.eltwise == "add" else "Sub", x, operand)
        x = self.narrow(x) if layer.eltwise else x
        if layer.pool and not layer.pool_first:
            x = self.pool(x, layer.pool, shape)
        if layer.op == "linear":
            x = self.reshape(x, -1, 1, 1)
        return x if layer.op == "pass" else self.weighted(x, layer)

    def serialize(self) -> bytes:
        model, graph = self.model, self.model.graph
        tensors = {INPUT: self.enter("frame")} | self.states()
        for layer in graph.layers:
            tensors[layer.name] = self.layer(layer, [tensors[name] for name in layer.inputs])
        result, result_type = self.leave(tensors[graph.output.name])
        self.nodes.append(helper.make_node("Identity", [result], ["output"]))
        inputs = [helper.make_tensor_value_info("frame", TensorProto.INT8, ["N", *graph.input_shape])]
        outputs = [helper.make_tensor_value_info("output", result_type, ["N", *graph.output_shape])]
        if graph.states:
            parts = [self.reshape(self.int8(tensors[state.source]), -1) for state in graph.states]
            self.nodes.append(helper.make_node("Concat", parts, ["next_state"], axis=1))
            inputs.append(helper.make_tensor_value_info("state", TensorProto.INT8, ["N", graph.state_size]))
            outputs.append(helper.make_tensor_value_info("next_state", TensorProto.INT8, ["N", graph.state_size]))
        proto = helper.make_model(
            helper.make_graph(self.nodes, "eetdeploy", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="eetdeploy",
        )
        described = {"recipe": model.recipe, "head": model.head, "rule": model.rule}
        metadata = {key: json.dumps(part and asdict(part)) for key, part in described.items()}
        widths = {layer.name: layer.bits for layer in graph.layers if layer.weight is not None}
        helper.set_model_props(proto, metadata | {"weight_bits": json.dumps(widths), "hash": model_hash(model)})
        return proto.SerializeToString()


def _kernel(layer: Layer) -> np.ndarray:
    return layer.weights.reshape(len(layer.weights), -1, layer.kernel, layer.kernel)


class _IntegerGraph(_Builder):
    """Tensors are int32 between operations. Convolutions get int8 on both sides: mixed with uint8 they can saturate."""

    working_type = np.int32

    def enter(self, frame: str) -> str:
        return self.node("Cast", frame, to=TensorProto.INT32)

    def leave(self, x: str) -> tuple[str, int]:
        return (x, TensorProto.INT32) if self.model.graph.output.wide else (self.int8(x), TensorProto.INT8)

    def int8(self, x: str) -> str:
        return self.node("Cast", x, to=TensorProto.INT8)

    def rescale(self, x: str, right_shift: int) -> str:
        # Div truncates, so take off the remainder first.
        x, divisor = self._with("Add", x, 1 << right_shift - 1), 1 << right_shift
        return self._with("Div", self.node("Sub", x, self._with("Mod", x, divisor)), divisor)

    def narrow(self, x: str) -> str:
        return self._with("Clip", x, -128, 127)

    def pool(self, x: str, pool: Pool, shape: Shape) -> str:
        window = {"kernel_shape": [pool.rows, pool.columns], "strides": [pool.stride] * 2}
        if pool.kind == "max":
            return self.enter(self.node("MaxPool", self.int8(x), **window))
        ones = self.constant(np.ones((shape[0], 1, pool.rows, pool.columns)), np.int8)
        total, size = self.node("ConvInteger", self.int8(x), ones, group=shape[0], **window), pool.rows * pool.columns
        if pool.rounding:
            total = self.node("Add", total, self._with("Mul", self.node("Sign", total), size // 2))
        return self._with("Div", total, size)

    def weighted(self, x: str, layer: Layer) -> str:
        x = self.node("ConvInteger", self.int8(x), self.constant(_kernel(layer), np.int8), pads=[layer.pad] * 4)
        x = self._with("Add", x, layer.accumulator_bias[:, None, None])
        if layer.wide:
            return x
        if layer.right_shift > 0:
            x = self.rescale(x, layer.right_shift)
        else:
            x = self._with("Mul", self.narrow(x), 1 << -layer.right_shift)
        x = self.node("Abs", x) if layer.activation == "abs" else x
        return self._with("Clip", x, 0 if layer.activation else -128, 127)


class _QdqGraph(_Builder):
    """Floats between QuantizeLinear and DequantizeLinear. Those round ties to even, so it is not exact."""

    working_type = np.float32

    def _dequantize(self, x: str, scale: float, zero_type: type = np.int8) -> str:
        return self.node("DequantizeLinear", x, self.constant(scale, np.float32), self.constant(0, zero_type))

    def enter(self, frame: str) -> str:
        return self._dequantize(frame, 1)

    def leave(self, x: str) -> tuple[str, int]:
        return x, TensorProto.FLOAT

    def int8(self, x: str) -> str:
        return self.node("QuantizeLinear", x, self.constant(1, np.float32), self.constant(0, np.int8))

    def rescale(self, x: str, right_shift: int) -> str:
        return self.node("Floor", self._with("Add", self._with("Mul", x, 2.0**-right_shift), 0.5))

    def narrow(self, x: str) -> str:
        return self.enter(self.int8(x))

    def pool(self, x: str, pool: Pool, shape: Shape) -> str:
        operation = "MaxPool" if pool.kind == "max" else "AveragePool"
        return self.narrow(self.node(operation, x, kernel_shape=[pool.rows, pool.columns], strides=[pool.stride] * 2))

    def weighted(self, x: str, layer: Layer) -> str:
        scale = 1.0 if layer.wide else 2.0**-layer.right_shift
        weight = self._dequantize(self.constant(_kernel(layer), np.int8), scale)
        bias = self._dequantize(self.constant(layer.accumulator_bias, np.int32), scale, np.int32)
        x = self.node("Conv", self.narrow(x) if layer.op == "linear" else x, weight, bias, pads=[layer.pad] * 4)
        x = self.node(layer.activation.capitalize(), x) if layer.activation else x
        return x if layer.wide else self.narrow(x)
