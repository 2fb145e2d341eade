"""What a model file holds: trees, rules and thresholds, and the truth value that they give a pair.

The trees (`forest`) turn a pair's features into the predicate Score. The `rules` weigh that and the other predicates
into a `truth` value, and the cut in `model` says how high a value joins visitors. A model is plain data, checked when
it is opened, and its field names are the keys of the JSON file.
"""
