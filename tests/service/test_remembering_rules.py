"""Random sequences of calls, against a plain model of the rules for remembered records."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from bpserve.service.store.prediction_log import blocks, index

TINY = {"recipe": "fast", "params": {"epochs": 1, "hidden_layers": [2]}}
IDS = [f"id/{number}" for number in range(12)]


@dataclass(eq=False)
class Row:
    id: str
    size: int
    version: int | None = None
    answer: str | None = None
    was_live: bool = False
    label: str | None = None
    """A training record's own."""
    sent: int = 0
    outcome: str | None = None
    reported: int = 0

    @property
    def shown(self):
        return self.id, self.size, self.version, self.answer, self.outcome or self.label


class Rules:
    def __init__(self):
        self.rows, self.erased, self.waiting, self.renames, self.clock = [], [], {}, {}, 0
        self.outcomes = {}  # by id and record

    def tick(self):
        self.clock += 1
        return self.clock

    def renamed(self, label):
        return self.renames.get(label, label)

    def of(self, record_id):
        return [row for row in self.rows if row.id == record_id]

    def train(self, records, add):
        resent, sent = {one["ref"] for one in records}, self.tick()
        self.rows = [row for row in self.rows if row.version or (add and row.id not in resent)]
        for one in records:
            self.rows.append(
                Row(one["ref"], one["size"], label=self.renamed(one["label"]), sent=sent)
            )

    def predict(self, record, version, answer, was_live):
        which = record["ref"], record["size"]
        if record["ref"] in self.waiting:
            self.outcomes[which] = self.waiting.pop(record["ref"])
        self.rows.append(row := Row(*which, version, answer, was_live))
        row.outcome, row.reported = self.outcomes.get(which, (None, 0))

    def report(self, record_id, label, row):
        outcome = self.renamed(label), self.tick()
        if row is None:
            self.waiting[record_id] = outcome
            return
        self.outcomes[record_id, row.size] = outcome
        for other in self.of(record_id):
            if other is row or (other.version and other.size == row.size):
                other.outcome, other.reported = outcome

    def erase(self, record_id):
        self.erased += self.of(record_id)
        self.rows = [row for row in self.rows if row.id != record_id]
        self.outcomes = {key: one for key, one in self.outcomes.items() if key[0] != record_id}
        self.waiting.pop(record_id, None)

    def rename(self, old, new):
        def change(label):
            return new if label == old else label

        self.renames = {key: change(one) for key, one in self.renames.items()} | {old: new}
        for row in self.rows + self.erased:
            row.outcome, row.label = change(row.outcome), change(row.label)
        for outcomes in (self.outcomes, self.waiting):
            outcomes.update({key: (change(label), at) for key, (label, at) in outcomes.items()})

    def learnt(self):
        """The label of each distinct id and record."""
        labelled = [row for row in self.rows if row.outcome or row.label]
        labelled.sort(key=lambda row: row.reported if row.outcome else row.sent)
        return {(row.id, row.size): row.outcome or row.label for row in labelled}

    def totals(self):
        """Predictions, outcomes and right answers by version. Those of erased records stay."""
        totals = {}
        for row in self.rows + self.erased:
            if row.version:
                counts = 1, bool(row.outcome), self.renamed(row.answer) == row.outcome
                before = totals.get(row.version, (0, 0, 0))
                totals[row.version] = tuple(map(sum, zip(before, counts, strict=True)))
        return totals


class Player:
    """Makes each call to both the service and the rules."""

    def __init__(self, service, seed):
        self.service, self.rules, self.rng = service, Rules(), random.Random(seed)
        self.classes, self.live = ["a", "b", "c", "d"], 0

    def record(self, record_id):
        return {"ref": record_id, "size": self.rng.randrange(3)}

    def train(self, add=False):
        records = [
            self.record(one) | {"label": self.rng.choice(self.classes)}
            for one in self.rng.sample(IDS, self.rng.randrange(4))
        ]
        # These keep two classes and a usable field, whatever else happens.
        records += [{"ref": f"k{at}", "size": 5 + at % 2, "label": "xy"[at % 2]} for at in range(4)]
        options = {"remember": {"id_field": "ref"}, "fields": {"size": "numeric"}, **TINY}
        version = self.service.train(records, model="m", add=add, promote=True, **options)
        self.rules.train(records, add)
        self.live = version["version"]
        if add:
            learnt = self.rules.learnt()
            assert (version["rows"], set(version["classes"])) == (len(learnt), {*learnt.values()})

    def add(self):
        self.train(add=True)

    def predict(self):
        records = [self.record(self.rng.choice(IDS)) for _ in range(self.rng.randint(1, 6))]
        number = self.rng.choice([self.live, self.rng.randint(1, self.live)])
        answers = self.service.predict("m", records, version=number)["predictions"]
        for record, answer in zip(records, answers, strict=True):
            self.rules.predict(record, number, answer["label"], number == self.live)

    def report(self):
        record_id, label = self.rng.choice(IDS), self.rng.choice([*self.classes, None])
        outcome, rows = {"id": record_id, "label": label}, self.rules.of(record_id)
        if rows and self.rng.random() < 0.3:
            times = [one["created_at"] for one in self.look_up(record_id).json()["events"]]
            outcome["at"] = self.rng.choice(times)
            rows = [row for row, at in zip(rows, times, strict=True) if at <= outcome["at"]]
        receipt = self.service.post("/models/m/outcomes", {"outcomes": [outcome]}).json()
        assert receipt["unknown_ids"] == ([] if rows else [record_id])
        self.rules.report(record_id, label, rows[-1] if rows else None)

    def erase(self):
        record_id = self.rng.choice(IDS)
        reply = self.service.request("DELETE", "/models/m/record", params={"id": record_id})
        is_known = self.rules.of(record_id) or record_id in self.rules.waiting
        assert reply.status_code == (204 if is_known else 404)
        self.rules.erase(record_id)

    def erase_all(self):
        assert self.service.request("DELETE", "/models/m/records").status_code == 204
        renames, self.rules = self.rules.renames, Rules()
        self.rules.renames = renames

    def rename(self):
        in_use = sorted(set(self.rules.learnt().values()) - {"x", "y"})
        if in_use:
            old = self.rng.choice(in_use)
            new = self.rng.choice([*sorted(set(in_use) - {old})[:1], f"n{len(self.classes)}"])
            assert self.service.post("/models/m/classes", {"map": {old: new}}).ok
            self.rules.rename(old, new)
            self.classes.append(new)

    def look_up(self, record_id):
        return self.service.get("/models/m/record", params={"id": record_id})

    def listed(self, order):
        found, after = [], None
        while True:
            query = {"order": order, "limit": 7, "after": after}
            page = self.service.get("/models/m/records", params=query).json()
            found += map(shown, page["records"])
            if (after := page["next"]) is None:
                return found

    def check(self):
        rows = self.rules.rows
        assert self.listed("newest") == [row.shown for row in reversed(rows)]
        silent = Counter(row.shown for row in rows if not row.shown[-1])
        assert Counter(self.listed("unsure")) == silent
        labelled = [row for row in rows if row.shown[-1]]
        labelled.sort(key=lambda row: row.reported if row.outcome else row.sent)
        assert [one[0] for one in self.listed("labelled")] == [row.id for row in labelled[::-1]]
        for record_id in {row.id for row in self.rng.sample(rows, min(len(rows), 3))}:
            own, found = self.rules.of(record_id), self.look_up(record_id).json()
            assert list(map(shown, found["events"])) == [row.shown for row in own]
            assert shown(found) == ([row for row in own if row.was_live] or own)[-1].shown
        totals = Counter()
        for one in self.service.get("/models/m/performance").json()["periods"]:
            right = round(one["metrics"]["accuracy"] * one["outcomes"]) if one["outcomes"] else 0
            for at, count in enumerate((one["predictions"], one["outcomes"], right)):
                totals[one["version"], at] += count
        expected = self.rules.totals()
        assert totals == Counter(
            {(one, at): expected[one][at] for one in expected for at in range(3)}
        )


def shown(row):
    return row["id"], row["record"]["size"], row["version"], row["label"], row["outcome"]


@pytest.mark.parametrize("seed", range(3))
def test_random_calls_follow_the_rules(local_store, monkeypatch, seed):
    # So that a few rows fill several blocks, and several runs of the index.
    monkeypatch.setattr(blocks, "_OPEN_BYTES", 400)
    monkeypatch.setattr(index, "RUN_ROWS", 12)
    monkeypatch.setattr("bpserve.service.operations.prediction_log._PAUSES_FOR_REPLICAS", ())
    player = Player(local_store, seed)
    player.train()
    calls = {"predict": 12, "report": 16, "erase": 3, "rename": 2, "add": 2, "train": 1}
    for step in range(90):
        if step == 70:
            player.erase_all()
        getattr(player, player.rng.choices(list(calls), list(calls.values()))[0])()
        if step % 6 == 5:
            player.check()
