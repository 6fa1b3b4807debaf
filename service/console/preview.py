"""What training would make of a file. It reads the whole, since the start may mislead."""

from dataclasses import dataclass, field, replace

from bpserve.models.errors import Diagnostics, InputError, Notice
from bpserve.models.fields.field import FieldReport
from bpserve.models.fields.schema import Schema
from bpserve.models.formats.parsed import Expected
from bpserve.models.formats.reading import Body
from bpserve.models.limits import Limits
from bpserve.models.table.columns import find_column
from bpserve.models.table.nesting import flattened_for_training
from bpserve.models.targets.labels import find_classes
from bpserve.models.training.dataset import infer_fields
from bpserve.service.formats.upload import Upload
from bpserve.service.options import validate_training
from bpserve.service.problems import Problem, problem_of


@dataclass
class Preview:
    fields: list[FieldReport] = field(default_factory=list)
    given: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    sheet: str | None = None
    target: str | None = None
    problem: Problem | None = None
    warnings: list[Notice] = field(default_factory=list)


def preview_of(upload: Upload, limits: Limits) -> Preview:
    preview = Preview()
    try:
        _fill(preview, upload, limits)
    except InputError as error:
        preview.problem = problem_of(error)
    return preview


def _fill(preview: Preview, upload: Upload, limits: Limits) -> None:
    body = Body(upload.source, upload.read(), limits)
    options = validate_training(
        {key: one for key, one in body.options.items() if key not in ("model", "token")}
    )
    parsed, diagnostics = body.table(options, Expected.for_training(options)), Diagnostics()
    table = flattened_for_training(parsed.table, options.target, options.fields, limits)
    limits.check("fields", len(table.columns), "fields")
    preview.rows, preview.sheet, preview.given = table.rows, parsed.sheet, options.fields
    preview.target = target = find_column(options.target, table.columns)
    # Listed first, so that a kind can be chosen even where inference fails.
    preview.fields = [{"name": name, "kind": "", "required": True} for name in table.columns]
    others = {name: column for name, column in table.columns.items() if name != target}
    fields = infer_fields(replace(table, columns=others), options, limits, diagnostics, {})
    described = {one["name"]: one for one in Schema(fields).describe()}
    preview.fields = [described.get(one["name"], one) for one in preview.fields]
    preview.warnings = parsed.notes + diagnostics.warnings
    with parsed:
        diagnostics.raise_errors()
    if target is not None:
        find_classes(table.columns[target], options, limits, diagnostics)
