"""Giving each cell of a sheet's merged range the value of its first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from bpserve.models.formats.header import Row
from bpserve.models.formats.sheet_xml import Area
from bpserve.models.limits import Limits


def fill_header(rows: list[Row], merged: list[Area]) -> None:
    """Bring names that span several rows down to the header, which is the last of `rows`."""
    *above, (line, names) = rows
    cells_on = dict(above)
    for area in merged:
        if area.bottom >= line and area.left <= len(cells := cells_on.get(area.top, [])):
            names += [""] * (area.left - len(names))
            names[area.left - 1] = cells[area.left - 1]


def fill_records(
    rows: Iterable[Row], merged: list[Area], names: list[str], limits: Limits
) -> Iterator[Row]:
    """`rows` are as wide as `names`. No row is added, so a range costs nothing for its size."""
    named = [column for column, name in enumerate(names, 1) if name]
    starting: defaultdict[int, list[Area]] = defaultdict(list)
    for area in merged:
        is_banner = len(named) > 1 and area.left <= named[0] and area.right >= named[-1]
        if area.left <= len(names) and not is_banner:  # a heading or a note is no record's value
            starting[area.top].append(area)
    open_at: dict[int, tuple[Area, str]] = {}
    copied = 0
    for line, cells in rows:
        for area in starting.pop(line, ()):
            open_at[area.left] = area, cells[area.left - 1]
        done = 0  # each cell is filled once, even where a damaged file's ranges overlap
        for left in sorted(open_at):
            area, text = open_at[left]
            if area.bottom < line:
                del open_at[left]
                continue
            for index in range(max(done, left - 1), min(area.right, len(names))):
                if names[index]:
                    cells[index] = text
                    copied += len(text)
            done = max(done, area.right)
        limits.check_unpacked(copied)
        yield line, cells
