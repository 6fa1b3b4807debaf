"""A model as an ONNX graph with the encoding inside. Needs the `onnx` extra."""

import json
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from bpserve.models.encoding.categories import CategoryEncoding
from bpserve.models.encoding.numbers import FARTHEST, SOFT_LIMIT, NumberEncoding
from bpserve.models.encoding.values import MISSING, UNKNOWN
from bpserve.models.encoding.vectors import VectorEncoding
from bpserve.models.errors import InputError, quote
from bpserve.models.fields.field import Field
from bpserve.models.fields.ranges import reach_of
from bpserve.models.model import Model

_TYPES = {"FP64": TensorProto.DOUBLE, "FP32": TensorProto.FLOAT, "BYTES": TensorProto.STRING}
_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid"}
_NOTE = (
    "One input for each field. Numbers are double [N, 1], with NaN for missing. Categories are "
    "string [N, 1], with an empty string for missing, and match as they were spelt in training. "
    "Vectors are float [N, length]. The metadata's `classes` orders the probabilities."
)


class _Graph:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.are_missing: list[str] = []
        """For each feature, [N, width] flags."""

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def op(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        name = name or f"{self._prefix}n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def clip(self, value: str, limit: float, dtype: Any = np.float32) -> str:
        return self.op("Clip", value, self.constant(-limit, dtype), self.constant(limit, dtype))

    def scale(self, raw: str, centre: Any, scale: Any, dtype: Any) -> tuple[str, str]:
        """The scaled value with 0 where it is missing, and where that is."""
        self.are_missing.append(missing := self.op("IsNaN", raw))
        centred = self.op("Sub", raw, self.constant(centre, dtype))
        scaled = self.op("Div", centred, self.constant(scale, dtype))
        filled = self.clip(
            self.op("Where", missing, self.constant(0, dtype), scaled), FARTHEST, dtype
        )
        return self.op("Cast", filled, to=TensorProto.FLOAT), missing

    def soften(self, scaled: str) -> str:
        square = self.op("Mul", self.op("Mul", scaled, scaled), self.constant(SOFT_LIMIT**-2))
        return self.op("Div", scaled, self.op("Sqrt", self.op("Add", square, self.constant(1))))

    def number(self, name: str, encoding: NumberEncoding) -> str:
        scaled, missing = self.scale(name, encoding.centre, encoding.scale, np.float64)
        parts = [self.soften(scaled)]
        if encoding.flags_missing:
            parts.append(self.op("Cast", missing, to=TensorProto.FLOAT))
        if encoding.pieces:
            middle, slope = map(self.constant, encoding.lines())
            parts.append(self.clip(self.op("Mul", self.op("Sub", scaled, middle), slope), 0.5))
        return self.op("Concat", *parts, axis=1)

    def category(self, name: str, codes: dict[str, int], encoding: CategoryEncoding) -> str:
        flat = self.op("Reshape", name, self.constant([-1], np.int64))
        return self._coded(
            flat, encoding, keys_strings=list(codes), values_int64s=list(codes.values())
        )

    def whole_number(self, name: str, codes: dict[int, int], encoding: CategoryEncoding) -> str:
        flat = self.op("Reshape", name, self.constant([-1], np.int64))
        whole = self.op("Cast", flat, to=TensorProto.INT64)
        is_whole = self.op("Equal", self.op("Cast", whole, to=TensorProto.DOUBLE), flat)
        # Two numbers that no field of codes holds stand for a fraction and for NaN.
        fraction, missing = 2**62, 2**62 + 1
        keys = self.op("Where", is_whole, whole, self.constant(fraction, np.int64))
        keys = self.op("Where", self.op("IsNaN", flat), self.constant(missing, np.int64), keys)
        codes = codes | {missing: MISSING}
        return self._coded(
            keys, encoding, keys_int64s=list(codes), values_int64s=list(codes.values())
        )

    def _coded(self, keys: str, encoding: CategoryEncoding, **table: Any) -> str:
        codes = self.op("LabelEncoder", keys, domain="ai.onnx.ml", default_int64=UNKNOWN, **table)
        is_missing = self.op("Equal", codes, self.constant(MISSING, np.int64))
        self.are_missing.append(self.op("Unsqueeze", is_missing, self.constant([1], np.int64)))
        return self.op("Gather", self.constant(encoding.table()), codes)

    def count(self, flags: list[str]) -> str:
        """[N]: how many of these [N, width] flags are set."""
        ones = self.op("Cast", self.op("Concat", *flags, axis=1), to=TensorProto.INT64)
        return self.op("ReduceSum", ones, self.constant([1], np.int64), keepdims=0)

    def vector(self, name: str, encoding: VectorEncoding) -> str:
        return self.soften(self.scale(name, encoding.centre, encoding.scale, np.float32)[0])


def to_onnx(model: Model) -> bytes:
    schema = model.schema
    if schema.crosses:
        raise InputError(
            "onnx_unsupported",
            "This version knows some combinations of fields by a hash, which ONNX cannot compute. "
            'Export a bundle, or train with "portable": true.',
        )
    prefix = "bpserve/"
    while any(field.name.startswith(prefix) for field in schema.fields):
        prefix = f"_{prefix}"
    graph = _Graph(prefix)
    # Each feature's inputs are built side by side, so the first layer's rows are put in that order.
    parts: dict[int, str] = {}
    taken = {"", "label", "probabilities"} | ({"sure"} & model.report.keys())
    encodings = schema.by_field(model.encoder.encodings)
    for field, places, own in zip(schema.used_fields, schema.places, encodings, strict=True):
        nodes = field.to_onnx(graph, own)
        if nodes is None or field.name in taken:
            raise _unsupported(field, is_readable=nodes is not None)
        parts |= zip(places, nodes, strict=True)
    probabilities = _network(
        graph, model, graph.op("Concat", *map(parts.__getitem__, sorted(parts)), axis=1)
    )
    label_type, index = _label(graph, model, probabilities)

    inputs = [_input(field) for field in schema.fields if field.kind != "ignored"]
    outputs = [
        helper.make_tensor_value_info("label", label_type, ["N"]),
        helper.make_tensor_value_info(
            "probabilities", TensorProto.FLOAT, ["N", len(model.classes)]
        ),
    ]
    if "sure" in model.report:
        _sure(graph, model, probabilities, index)
        outputs.append(helper.make_tensor_value_info("sure", TensorProto.BOOL, ["N"]))
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "bpserve", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)],
        ir_version=8,
        producer_name="bpserve",
        doc_string=_NOTE,
    )
    helper.set_model_props(exported, {"classes": json.dumps(model.classes)})
    return bytes(exported.SerializeToString())


def _unsupported(field: Field, is_readable: bool) -> InputError:
    fault, fix = f"is a {field.kind} field that ONNX cannot read", 'train with "portable": true'
    if is_readable:
        fault, fix = "cannot be the name of an ONNX input", "rename it"
    elif field.kind == "date":
        fix += f' and "fields": {{"{field.name}": "ignored"}}'
    elif field.is_portable:
        fault = "knows some of its values only by a hash, which ONNX cannot compute"
    return InputError(
        "onnx_unsupported", f"The field {quote(field.name)} {fault}. Export a bundle, or {fix}."
    )


def _input(field: Field) -> ValueInfoProto:
    return helper.make_tensor_value_info(field.name, _TYPES[field.datatype], ["N", field.width])


def _network(graph: _Graph, model: Model, signal: str) -> str:
    network = model.network
    by_field = np.argsort(model.encoder.owners, kind="stable")
    for index, (weights, biases) in enumerate(zip(network.weights, network.biases, strict=True)):
        if index:
            signal = graph.op(_ACTIVATIONS[network.activation], signal)
        product = graph.op(
            "MatMul", signal, graph.constant(weights if index else weights[:, by_field])
        )
        signal = graph.op("Add", product, graph.constant(biases))
    scores = graph.op("ReduceMean", signal, axes=[0], keepdims=0)
    if network.output == "logistic" and len(model.classes) == 2:
        scores = graph.op("Mul", scores, graph.constant([0, 1]))
    elif network.output == "logistic":
        scores = graph.op("Neg", graph.op("Softplus", graph.op("Neg", scores)))
    return graph.op("Softmax", scores, name="probabilities", axis=1)


def _label(graph: _Graph, model: Model, probabilities: str) -> tuple[int, str]:
    if model.cutoff.threshold is None:
        index = graph.op("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        positive, negative = (
            graph.constant(at, np.int64)
            for at in (model.cutoff.positive, 1 - model.cutoff.positive)
        )
        chance = graph.op("Gather", probabilities, positive, axis=1)
        flagged = graph.op("GreaterOrEqual", chance, graph.constant(model.cutoff.threshold))
        index = graph.op("Where", flagged, positive, negative)
    labels = model.typed_labels
    graph.op("Gather", graph.constant(labels, labels.dtype), index, name="label")
    return int(helper.np_dtype_to_tensor_dtype(labels.dtype)), index


def _sure(graph: _Graph, model: Model, probabilities: str, index: str) -> None:
    axis, zero = graph.constant([1], np.int64), graph.constant(0, np.int64)
    column = graph.op("GatherElements", probabilities, graph.op("Unsqueeze", index, axis), axis=1)
    faults = [graph.op("Less", column, graph.constant(model.report["sure"]["min_confidence"]))]
    for name, bounds in model.range_check.ranges.items():
        number = graph.op("Cast", name, to=TensorProto.DOUBLE)
        for test, bound in zip(("Less", "Greater"), reach_of(*bounds), strict=True):
            faults.append(graph.op(test, number, graph.constant(bound, np.float64)))
    filled = graph.count([graph.op("Not", flags) for flags in graph.are_missing])
    is_faultless = graph.op("Equal", graph.count(faults), zero)
    graph.op("And", is_faultless, graph.op("Greater", filled, zero), name="sure")
