"""What training tells its caller. It is stored with the version."""

from typing import NotRequired

from typing_extensions import TypedDict

from bpserve.models.errors import Notice
from bpserve.models.evaluation.metrics import Metrics
from bpserve.models.fields.field import Field, Kind
from bpserve.models.fields.schema import Schema
from bpserve.models.options import Label
from bpserve.models.table.cells import Scalar
from bpserve.models.training.loop import Check

_LISTED_CATEGORIES = 50


class FieldReport(TypedDict):
    name: str
    kind: Kind
    required: bool
    reason: NotRequired[str]
    length: NotRequired[int]
    category_count: NotRequired[int]
    categories: NotRequired[list[Scalar]]


class NetworkReport(TypedDict):
    hidden_layers: list[int]
    members: int
    links: int
    inputs: int
    activation: str


class TrainingReport(TypedDict):
    epochs: int
    seconds: float
    stopped_because: str
    seed: int


class DecisionReport(TypedDict):
    positive: Label
    threshold: float


class Size(TypedDict):
    links: int
    units: int
    fields: int
    accuracy: float


class PruningReport(TypedDict):
    before: Size
    after: Size


class RulesReport(TypedDict):
    count: int
    conditions: int
    fidelity: float
    accuracy: float


class Importance(TypedDict):
    field: str
    importance: float


class Report(TypedDict):
    recipe: str
    rows: int
    target: str
    classes: list[Label]
    fields: list[FieldReport]
    metrics: Metrics
    network: NetworkReport
    training: TrainingReport
    importance: list[Importance]
    warnings: list[Notice]
    history: NotRequired[list[Check]]
    decision: NotRequired[DecisionReport]
    class_weight: NotRequired[dict[str, float]]
    pruning: NotRequired[PruningReport]
    rules: NotRequired[RulesReport]


def describe_field(field: Field, schema: Schema) -> FieldReport:
    report: FieldReport = {
        "name": field.name,
        "kind": field.kind,
        "required": schema.is_required(field),
    }
    if field.reason is not None:
        report["reason"] = field.reason
    if field.kind == "vector":
        report["length"] = field.length
    if field.kind == "categorical":
        report["category_count"] = len(field.categories)
        report["categories"] = field.categories[:_LISTED_CATEGORIES]
    return report
