"""A model as an ONNX graph with the encoding inside. Needs the `onnx` extra."""

import json
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from bpserve.models.encoding.encoder import FARTHEST, SOFT_LIMIT, CategoryCoding, NumberCoding
from bpserve.models.errors import InputError, quote
from bpserve.models.fields.field import FIRST_CATEGORY, MISSING, OTHER, Field
from bpserve.models.model import Model
from bpserve.models.table.labels import label_text

_OUTPUTS = ("label", "probabilities")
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
        """The scaled value with 0 for gaps, and where the gaps are."""
        gaps = self.op("IsNaN", raw)
        centred = self.op("Sub", raw, self.constant(centre, dtype))
        scaled = self.op("Div", centred, self.constant(scale, dtype))
        filled = self.clip(self.op("Where", gaps, self.constant(0, dtype), scaled), FARTHEST, dtype)
        return self.op("Cast", filled, to=TensorProto.FLOAT), gaps

    def soften(self, scaled: str) -> str:
        square = self.op("Mul", self.op("Mul", scaled, scaled), self.constant(SOFT_LIMIT**-2))
        return self.op("Div", scaled, self.op("Sqrt", self.op("Add", square, self.constant(1))))


def to_onnx(model: Model) -> bytes:
    schema, encoder = model.schema, model.encoder
    for field in schema.used_fields:
        if field.kind == "date" or field.name in (*_OUTPUTS, ""):
            fault = "is a date, which ONNX cannot parse"
            fault = fault if field.kind == "date" else "cannot be the name of an ONNX input"
            raise InputError(
                "onnx_unsupported",
                f"The field {quote(field.name)} {fault}. Export a bundle, or train without it.",
            )
    prefix = "bpserve/"
    while any(field.name.startswith(prefix) for field in schema.fields):
        prefix = f"_{prefix}"
    graph = _Graph(prefix)
    # Each field's inputs are built side by side, so the first layer's rows are put in that order.
    parts = []
    for field, number in zip(schema.number_fields, encoder.numbers, strict=True):
        parts += _number(graph, field, number)
    for field, category in zip(schema.category_fields, encoder.categories, strict=True):
        parts.append(_category(graph, field, category))
    for field, vector in zip(schema.vector_fields, encoder.vectors, strict=True):
        parts.append(
            graph.soften(graph.scale(field.name, vector.centre, vector.scale, np.float32)[0])
        )
    probabilities = _network(graph, model, graph.op("Concat", *parts, axis=1))
    label_type = _label(graph, model, probabilities)

    inputs = [_input(field) for field in schema.fields if field.kind != "ignored"]
    outputs = [
        helper.make_tensor_value_info("label", label_type, ["N"]),
        helper.make_tensor_value_info(
            "probabilities", TensorProto.FLOAT, ["N", len(model.classes)]
        ),
    ]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "bpserve", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)],
        ir_version=8,
        producer_name="bpserve",
        doc_string=_NOTE,
    )
    helper.set_model_props(exported, {"classes": json.dumps(model.classes)})
    return bytes(exported.SerializeToString())


def _input(field: Field) -> ValueInfoProto:
    kinds = {"numeric": TensorProto.DOUBLE, "vector": TensorProto.FLOAT}
    kind = kinds.get(field.kind, TensorProto.STRING)
    return helper.make_tensor_value_info(field.name, kind, ["N", field.length or 1])


def _number(graph: _Graph, field: Field, coding: NumberCoding) -> list[str]:
    scaled, gaps = graph.scale(field.name, coding.centre, coding.scale, np.float64)
    parts = [graph.soften(scaled)]
    if coding.flags_gaps:
        parts.append(graph.op("Cast", gaps, to=TensorProto.FLOAT))
    if len(coding.knots) > 1:
        middle, slope = coding.ramps()
        rise = graph.op(
            "Mul", graph.op("Sub", scaled, graph.constant(middle)), graph.constant(slope)
        )
        parts.append(graph.clip(rise, 0.5))
    return parts


def _category(graph: _Graph, field: Field, coding: CategoryCoding) -> str:
    codes = {"": MISSING, " ": MISSING, **field.spellings}
    for code, cell in enumerate(field.categories, FIRST_CATEGORY):
        # A number or a boolean arrives as text, in whichever way the caller's language writes it.
        whole = [f"{cell}.0"] if type(cell) is int else []
        for text in (str(cell), label_text(cell), *whole):  # type: ignore[arg-type]
            codes.setdefault(text, code)
    code_of_row = graph.op(
        "LabelEncoder",
        graph.op("Reshape", field.name, graph.constant([-1], np.int64)),
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=OTHER,
    )
    one_hot = coding.slots[:, None] == np.arange(coding.slot_count)
    return graph.op("Gather", graph.constant(np.hstack([one_hot, coding.rates])), code_of_row)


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


def _label(graph: _Graph, model: Model, probabilities: str) -> int:
    if model.threshold is None:
        index = graph.op("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        positive, negative = (
            graph.constant(at, np.int64) for at in (model.positive, 1 - model.positive)
        )
        chance = graph.op("Gather", probabilities, positive, axis=1)
        flagged = graph.op("GreaterOrEqual", chance, graph.constant(model.threshold))
        index = graph.op("Where", flagged, positive, negative)
    kind = model.label_type
    labels = np.array(model.class_names, object) if kind is str else np.array(model.classes)
    graph.op("Gather", graph.constant(labels, labels.dtype), index, name="label")
    return int(helper.np_dtype_to_tensor_dtype(labels.dtype))
