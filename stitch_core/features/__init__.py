"""What a profile is made of, and the numbers that describe a pair of profiles to a model.

`tokens` and `geo` define a profile, and `population` holds many of them ready for matching. `pair` declares and
computes the features of two profiles, and `group` the further features of two groups. Model files refer to features by
name, so a feature's name and meaning must not change.
"""
