"""The comparison of Tanielian, Tousch and Vasile (2018). It needs the extra `embeddings`."""
