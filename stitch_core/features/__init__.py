"""What a profile is made of, and the numbers that describe a pair of profiles to a model."""
