"""Trains SCEmNet and JSCEmNet. Importing anything here needs the extra `embeddings`."""
