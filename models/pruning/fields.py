"""Dropping the fields that a pruned network no longer reads."""

from dataclasses import replace

import numpy as np

from bpserve.models.arrays import Bools
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.encoder import Encoder
from bpserve.models.fields.ignored import IgnoredField
from bpserve.models.fields.values import Values

_REASON = "pruned: the network does as well without it"


def without_unread_fields(
    classifier: Classifier, values: Values
) -> tuple[Classifier, Values, Bools]:
    """The classifier and values without those fields, and which of the dense inputs remain."""
    schema, encoder, network = classifier.schema, classifier.encoder, classifier.network
    is_read = network.weights[0].any(axis=(0, 2))
    is_kept = np.bincount(schema.owners[encoder.owners], is_read, len(schema.used_fields)) > 0
    features = np.flatnonzero(is_kept[schema.owners])
    inputs = np.isin(encoder.owners, features)
    dropped = {name for name, kept in zip(schema.used_names, is_kept, strict=True) if not kept}
    fields = [
        IgnoredField(name=field.name, reason=_REASON) if field.name in dropped else field
        for field in schema.fields
    ]
    encodings = encoder.encodings
    narrowed = replace(
        classifier,
        schema=replace(schema, fields=fields),
        encoder=Encoder.of([encodings[feature] for feature in features]),
        network=replace(network, weights=[network.weights[0][:, inputs], *network.weights[1:]]),
    )
    return narrowed, values.select(features), inputs
