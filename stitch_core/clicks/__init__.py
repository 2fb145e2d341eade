"""What a decoded click is, and the rules about ids and consent on which all stages must agree.

Clicks travel in batches (`batch.Clicks`): one row of numbers for each click, in which every id, address and URL is a
64-bit hash (`hashes`). Before a visitor id or a login is hashed, `ids` gives it a standard spelling (`spelling`) and
drops it if it is a placeholder (`placeholder_ids`). Stored state is keyed by these hashes, so a change to a hash
or a spelling needs a migration.
"""
