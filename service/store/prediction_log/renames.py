"""The classes of a model that now go by another name."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from bpserve.models.table.cells import Label
from bpserve.service.store.tables import class_renames


@dataclass(frozen=True)
class Renames:
    """Call it for a label's present name. No new name is also an old one, so once is enough."""

    new_names: dict[Label, Label] = field(default_factory=dict)

    def __call__(self, label: Label) -> Label:
        return self.new_names.get(label, label)

    def followed_by(self, later: "Renames") -> "Renames":
        """A name that `later` gives is in use again, even if it had been retired."""
        pairs = {old: later(new) for old, new in self.new_names.items()} | later.new_names
        in_use = set(later.new_names.values())
        return Renames({old: new for old, new in pairs.items() if old not in in_use})


def load(connection: sa.Connection, model: str) -> Renames:
    pairs = connection.scalar(sa.select(class_renames.c.pairs).filter_by(model=model))
    return Renames(dict(pairs or ()))


def save(connection: sa.Connection, model: str, renames: Renames) -> None:
    connection.execute(sa.delete(class_renames).filter_by(model=model))
    if pairs := list(renames.new_names.items()):
        connection.execute(sa.insert(class_renames), {"model": model, "pairs": pairs})
