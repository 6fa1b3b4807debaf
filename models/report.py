"""What training tells its caller. It is stored with the version."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from bpserve.models.errors import Notice
from bpserve.models.fields.field import FieldReport
from bpserve.models.table.cells import Label
from bpserve.models.targets.metrics import Metrics
from bpserve.models.targets.sureness import Sure


class Check(TypedDict):
    epoch: float
    loss: float
    held_out_loss: float | None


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
    method: NotRequired[str]


class Importance(TypedDict):
    field: str
    importance: float


class Origin(TypedDict):
    """Where an imported version was trained."""

    model: str
    version: int
    created_at: str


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
    options: NotRequired[dict[str, Any]]
    history: NotRequired[list[Check]]
    decision: NotRequired[DecisionReport]
    class_weight: NotRequired[dict[str, float]]
    pruning: NotRequired[PruningReport]
    rules: NotRequired[RulesReport]
    sure: NotRequired[Sure]
    leaks: NotRequired[list[str]]
    origin: NotRequired[Origin]
