"""What a model file holds: trees, rules and thresholds, and the truth value that they give a pair."""
