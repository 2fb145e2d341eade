"""Learns a model from logins, and from no other label."""
