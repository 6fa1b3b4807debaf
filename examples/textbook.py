"""The textbook path: back-propagation on XOR, then a table's pruning, clusters and rules.

Start `bpserve serve`, then run `python examples/textbook.py`.
"""

from pathlib import Path

from bpserve.client import Client

client = Client()

xor = [{"a": a, "b": b, "label": a ^ b} for a in (0, 1) for b in (0, 1)]
textbook = {"hidden_layers": [4], "learning_rate": 0.11}
client.train(xor, model="xor", recipe="classic", params=textbook, seed=0, promote=True)
print("Hidden weights:", client.network("xor")["members"][0][0]["weights"])
answers = client.predict(xor, model="xor", activations=True)["predictions"]
for record, answer in zip(xor, answers, strict=True):
    hidden = [round(activation, 2) for activation in answer["activations"][0]]
    print(f"{record['a']} XOR {record['b']} = {answer['label']}, by way of {hidden}")

table = Path(__file__).with_name("penguins.csv")
rules = {"method": "clusters"}
version = client.train(table, model="textbook", target="species", rules=rules, promote=True)
before, after = (version["pruning"][stage]["links"] for stage in ("before", "after"))
print(f"\nPruning left {after} of {before} links.\n")
print(client.rules("textbook", format="text", derivation=True))

by_network, by_rules = (
    [one["label"] for one in client.predict(table, model="textbook", using=using)["predictions"]]
    for using in ("network", "rules")
)
agreed = sum(one == other for one, other in zip(by_network, by_rules, strict=True))
print(f"The rules give the network's answer for {agreed} of {len(by_rules)} penguins.")
