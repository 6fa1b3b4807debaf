"""Every setting of one member's training. A recipe chooses them, and `params` overrides them."""

from dataclasses import dataclass

from bpserve.models.network.activations import Activation
from bpserve.models.network.network import Output
from bpserve.models.network.optimisers import OptimiserName


@dataclass(frozen=True, kw_only=True)
class Plan:
    hidden_layers: list[int]
    activation: Activation
    output: Output
    """Softmax trains in float32 on log loss; logistic in float64 on squared error."""
    optimiser: OptimiserName
    """Plain descent keeps its rate. Under the others it rises briefly, then falls to zero."""
    epochs: float
    batch_size: int
    learning_rate: float
    momentum: float = 0.0
    weight_range: float | None = None
    """None scales the first weights to each layer's size."""

    sparse_rate: float = 0.1
    """Adagrad's rate, for the weights of sparse inputs."""
    sparse_dropout: float = 0.0
    """The share of a batch's n-grams that is left out."""
    has_direct_path: bool = False
    """Whether sparse inputs also feed the outputs."""

    dropout: float = 0.0
    weight_decay: float = 0.0
    field_penalty: float = 0.0
    """A decay that falls hardest on the features that the member uses least."""
    link_penalty: float = 0.0
    """Added to the summed loss for each unit of absolute weight. Links at zero then stay there."""

    target_error: float | None = None
    tolerance: float | None = None
    patience: int | None = None
    """With a patience, the weights from the best check are kept, not the last ones."""
    checks: int = 14
    """How often the held-out rows are scored."""
