"""The match stage: profiles in; blocking proposes pairs, and scoring gives each its predicates.

Start at `stage`, which runs the rest in this order:

- `profile_index` holds all profiles and counts crowds, helped by `addresses`, `age`, `derived` and `embeddings`.
- `block` proposes pairs, helped by `neighbours`.
- `score` gives pairs their scores and predicates, helped by `places` and `user_predicates`.
- `stack` stores the scores, and each `layer` on it scores groups of visitors, whose profiles `pooling` adds up.
"""

from stitch_core.match.stage import MatchStage

__all__ = ["MatchStage"]
