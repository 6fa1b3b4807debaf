"""IF-THEN rules that do what a pruned network does."""
