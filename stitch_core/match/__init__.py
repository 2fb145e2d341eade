"""The match stage: profiles in; blocking proposes pairs, and scoring gives each its predicates.

Start at `stage`, which gives each `shard` its turn. Their state is in `shard_tables`, `window_moves` and `adoption`.
`shard_evidence` sums stored days up into profiles, and `shard_scorer` runs the rest on those, in this order:

- `profile_index` holds all profiles and counts `crowds`, helped by `addresses`, `age`, `derived` and `embeddings`. The
  profiles lie in a `profile_store`, as `packed_terms` and `packed_traits`.
- `block` proposes pairs, helped by `neighbours`.
- `score` gives pairs their scores and predicates, helped by `places` and `user_predicates`.
- `stack` holds the scores in `pair_values`. Each `layer` on it scores groups of visitors, which `grouping` forms and
  whose profiles `pooling` adds up.
"""

from stitch_core.match.stage import MatchStage

__all__ = ["MatchStage"]
