"""Trains SCEmNet and JSCEmNet (Tanielian, Tousch and Vasile, 2018). Importing this needs the extra `embeddings`.

The network turns a visitor's trail of URLs into an embedding. A pair's likeness is the network's output for its two
embeddings. JSCEmNet learns the network jointly with a logistic regression on other features, called the wide ones.

`corpus` prepares the data, `gradients` defines the network in JAX, `fitting` runs the steps, and `network_training`
adds the result to a model if it helps. Besides the final network, several fold networks are trained, each without some
accounts, so that every pair can be scored by a network that saw neither of its accounts.
"""
