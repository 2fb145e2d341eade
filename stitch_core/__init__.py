"""The stages of the pipeline: values in, values out, and no I/O."""
