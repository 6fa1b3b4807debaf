"""What a caller may ask of reading, training and predicting. `validation.py` checks it."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Gt, Le, Len, Lt

from bpserve.models.fields.kinds import Kind
from bpserve.models.network.activations import Activation
from bpserve.models.network.optimisers import OptimiserName
from bpserve.models.table.cells import Label
from bpserve.models.table.dates import DateOrder

RecipeName = Literal["fast", "auto", "best", "classic"]
RuleMethod = Literal["clusters", "search"]
Units = Annotated[int, Ge(1), Le(100_000)]
Share = Annotated[float, Ge(0), Lt(1)]


class Options:
    __pydantic_config__: ClassVar[dict[str, Any]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "use_attribute_docstrings": True,
    }


class CommaSeparated:
    """Marks a list that may also be written as `a,b`. It imports pydantic only when used."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self._listed, handler(source))

    @staticmethod
    def _listed(names: object) -> object:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Names = Annotated[list[str], CommaSeparated()]


@dataclass(frozen=True)
class Layout(Options):
    """What the start of a CSV file shows about the rest."""

    separator: Literal[",", ";", "\t", "|"]
    header_lines: Annotated[int, Ge(0)]
    """The lines before the first record."""
    width: Annotated[int, Ge(1)]
    """The cells in a record."""


@dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    """How to read a CSV or xlsx file, where the file alone does not say."""

    charset: str | None = None
    """The text encoding, if it is not UTF-8."""
    decimal: Literal["point", "comma"] | None = None
    """Whether 1,234 is a thousand and more (point) or one and a bit (comma)."""
    columns: Names | None = None
    """The column names, for a file with no header."""
    sheet: str | None = None
    """The worksheet to read."""
    layout: Layout | None = None
    """From /predict/layout, so that each part of a CSV file is read as the whole would be."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions(Options):
    using: Literal["network", "rules"] = "network"
    explain: bool = False
    """Add each field's contribution, and the rule that fired."""
    activations: bool = False
    """Add each hidden layer's activations. The network must have one member."""
    top_k: Annotated[int, Ge(1)] | None = None
    """Only this many probabilities, the likeliest first."""
    on_error: Literal["request", "record"] = "request"
    """With "record", a bad record gets an error in its place and the rest are scored."""
    keep: Names = field(default_factory=list)
    """Input columns to repeat in each answer."""

    @property
    def shows_rules(self) -> bool:
        return self.explain or self.using == "rules"


@dataclass(frozen=True)
class Params:
    """Overrides of the recipe's own choices."""

    hidden_layers: Annotated[list[Units], Len(0, 16)] | None = None
    members: Annotated[int, Ge(1), Le(64)] | None = None
    """How many networks are trained and averaged."""
    numeric_bins: Annotated[int, Ge(0), Le(256)] | None = None
    """Piecewise-linear inputs for each number; 0 means none."""
    activation: Activation | None = None
    epochs: Annotated[int, Ge(1), Le(10_000_000)] | None = None
    """Runs in full unless a stop rule is given too."""
    batch_size: Annotated[int, Ge(1), Le(10**9)] | None = None
    learning_rate: Annotated[float, Gt(0), Le(1e30)] | None = None
    optimiser: OptimiserName | None = None
    momentum: Share | None = None
    dropout: Share | None = None
    weight_decay: Annotated[float, Ge(0), Le(1e6)] | None = None
    target_error: Annotated[float, Ge(0), Le(1e6)] | None = None
    """Stop rule: the mean training loss is at or under this."""
    tolerance: Annotated[float, Ge(0), Le(1e6)] | None = None
    """Stop rule: no weight moves more than this in an epoch."""
    patience: Annotated[int, Ge(1), Le(10**6)] | None = None
    """Stop rule: this many checks in a row find no better held-out loss."""
    holdout: Annotated[float, Ge(0), Le(0.5)] | None = None
    """The share of rows that each member holds out; 0 evaluates on the training rows."""
    updates: Literal["batch", "online"] | None = None
    """For `classic`: update after all rows, or after each."""
    weight_range: Annotated[float, Gt(0), Le(1e6)] | None = None
    """Weights start uniform between minus and plus this."""


@dataclass(frozen=True)
class Split:
    """How rows are held out. Give one of the two."""

    time: str | None = None
    """Hold out the latest rows by this field."""
    group: str | None = None
    """Keep rows that share this field's value on one side."""


@dataclass(frozen=True)
class Decision:
    """For two classes: when to answer `positive`. Give `threshold` or `flag_rate`."""

    positive: Label
    threshold: Annotated[float, Ge(0), Le(1)] | None = None
    """Answer `positive` at this probability or above."""
    flag_rate: Annotated[float, Gt(0), Lt(1)] | None = None
    """Answer `positive` for about this share of records."""


@dataclass(frozen=True)
class RuleOptions:
    max_rules: Annotated[int, Ge(1), Le(500)] | None = None
    """At most this many rules besides the default: fewer are easier to read, but less faithful."""
    method: RuleMethod | None = None
    """Through the hidden clusters, or by a search alone. Left out, the better of the two."""


@dataclass(frozen=True)
class Assume:
    """What it means when a prediction gets no outcome. Give `label` or `correct`."""

    after_days: Annotated[float, Ge(0), Le(36_500)]
    """How long to wait for an outcome."""
    label: Label | None = None
    """The record is then of this class."""
    correct: bool | None = None
    """The answer was then right."""

    def __post_init__(self) -> None:
        if (self.label is not None) == bool(self.correct):
            raise ValueError('give either "label" or "correct": true')


@dataclass(frozen=True)
class Remember:
    days: Annotated[float, Gt(0), Le(36_500)] = 90
    """How long a prediction is kept without an outcome."""
    id_field: str | None = None
    """The field that identifies a record. Left out, the service makes ids."""
    assume: Assume | None = None


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Options):
    target: str = "label"
    """The field that holds the class."""
    fields: dict[str, Kind] = field(default_factory=dict)
    """Kinds of fields, where the inferred ones are wrong."""
    recipe: RecipeName = "auto"
    params: Params = field(default_factory=Params)
    defaults: dict[str, Any] = field(default_factory=dict)
    """What an absent key means, for callers that omit zeros."""
    split: Split | None = None
    decision: Decision | None = None
    class_weight: Literal["balanced"] | dict[str, Annotated[float, Gt(0), Le(1e6)]] | None = None
    letter_case: Literal["fold", "keep"] | None = None
    """Whether labels and categories that differ only in case are one."""
    date_order: DateOrder | None = None
    """How to read dates such as 01/02/2024."""
    portable: bool = False
    """Use only what ONNX and SQL can carry."""
    pretrained: bool = False
    """Also read text with the server's sentence encoder."""
    drop_unlabelled: bool = False
    """Train even if over 20% of the records have no label."""
    seed: Annotated[int, Ge(0), Le(2**63 - 1)] = 0
    prune: bool = False
    """Store a much smaller network of about the same accuracy."""
    rules: bool | RuleOptions = False
    """Prune, then derive IF-THEN rules."""
    target_accuracy: Annotated[float, Gt(0), Lt(1)] | None = None
    """Find the confidence above which answers are at least this often right."""
    remember: bool | Remember = False
    """Keep this model's training records, predictions and outcomes."""

    @property
    def is_reweighted(self) -> bool:
        """Whether accuracy is given up on purpose."""
        return self.decision is not None or self.class_weight is not None

    @property
    def is_pruned(self) -> bool:
        return bool(self.prune or self.rules)


def remembering(option: bool | Remember | dict[str, Any] | None) -> Remember | None:
    """From a request's option, or from a version's record of it."""
    if isinstance(option, dict):
        assume = option.get("assume")
        return replace(Remember(**option), assume=Assume(**assume) if assume else None)
    return Remember() if option is True else option or None
