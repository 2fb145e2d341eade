"""What a replay writes and prints."""
