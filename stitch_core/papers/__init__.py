"""Reruns the experiments of the two papers that the product builds on. Nothing live depends on this."""
