"""Dropping the fields that a pruned network no longer reads."""

from dataclasses import replace
from itertools import compress

import numpy as np

from bpserve.models.encoding.encoder import Encoder
from bpserve.models.fields.ignored import IgnoredField
from bpserve.models.training.calibration import Calibrated

_REASON = "pruned: the network does as well without it"


def without_unread_fields(pruned: Calibrated) -> Calibrated:
    classifier = pruned.classifier
    schema, encoder, network = classifier.schema, classifier.encoder, classifier.network
    owners = schema.owners[np.append(encoder.owners, encoder.sparse_owners)]
    is_kept = np.bincount(owners, network.input_strengths(), len(schema.used_fields)) > 0
    for _ in schema.used_fields:  # a gap needs both of its dates, and those may have gaps too
        needed = {name for field in compress(schema.used_fields, is_kept) for name in field.needs}
        if needed <= set(compress(schema.used_names, is_kept)):
            break
        is_kept |= np.isin(schema.used_names, list(needed))
    features = np.flatnonzero(is_kept[schema.owners])
    inputs = np.isin(encoder.owners, features)
    dropped = {name for name, kept in zip(schema.used_names, is_kept, strict=True) if not kept}
    fields = [
        IgnoredField(name=field.name, reason=_REASON) if field.name in dropped else field
        for field in schema.fields
    ]
    encodings, sparse = encoder.encodings, network.sparse_weights
    is_sparse_kept = np.isin(encoder.sparse_owners, features)
    sparse = sparse[is_sparse_kept] if sparse is not None and is_sparse_kept.any() else None
    narrowed = replace(
        classifier,
        schema=replace(schema, fields=fields),
        encoder=Encoder.of([encodings[feature] for feature in features]),
        network=replace(
            network,
            weights=[network.weights[0][:, inputs], *network.weights[1:]],
            sparse_weights=sparse,
        ),
    )
    return replace(pruned, classifier=narrowed, values=pruned.values.select(features))
