"""Dropping the fields that a pruned network no longer reads."""

from dataclasses import replace
from itertools import compress

import numpy as np

from bpserve.models.arrays import Bools
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.encoder import Encoder
from bpserve.models.fields.field import Field
from bpserve.models.fields.schema import Values


def narrow(classifier: Classifier, values: Values) -> tuple[Classifier, Values, Bools]:
    """The classifier and values without those fields, and which of the inputs remain."""
    schema, encoder, network = classifier.schema, classifier.encoder, classifier.network
    is_read = network.weights[0].any(axis=(0, 2))
    kept = np.bincount(encoder.owners, is_read, len(schema.used_fields)) > 0
    inputs = kept[encoder.owners]
    dropped = {field.name for field in compress(schema.used_fields, ~kept)}
    fields = [
        Field(field.name, "ignored", reason="pruned: the network does as well without it")
        if field.name in dropped
        else field
        for field in schema.fields
    ]
    numbers, categories, vectors = np.split(
        kept, np.cumsum([len(encoder.numbers), len(encoder.categories)])
    )
    narrowed = replace(
        classifier,
        schema=replace(schema, fields=fields),
        encoder=Encoder(
            list(compress(encoder.numbers, numbers)),
            list(compress(encoder.categories, categories)),
            list(compress(encoder.vectors, vectors)),
        ),
        network=replace(network, weights=[network.weights[0][:, inputs], *network.weights[1:]]),
    )
    remaining = list(compress(values.vectors, vectors))
    return (
        narrowed,
        Values(values.numbers[:, numbers], values.codes[:, categories], remaining),
        inputs,
    )
