"""The worker process, which runs the stages on the partitions that Kafka's consumer group assigns to it.

A *task* is one stage on one partition. `main` starts the worker, `faust_app` keeps it in the group, and `assignments`
starts a task for each assigned partition. A task runs `decode_loop`, `stage_loop` or `commands`: it reads a chunk,
processes it, and calls `Task.commit`. That writes the outputs, the state and the input offset in one transaction, so a
crash neither loses a chunk nor applies it twice.
"""
