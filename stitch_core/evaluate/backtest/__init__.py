"""Measures models on a log's own logins: it hides some, replays, and counts how many links come back."""
