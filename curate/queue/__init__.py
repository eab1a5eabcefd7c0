"""The queue: which candidates need a person, and in what order."""

from curate.queue.lanes import labelling_queue

__all__ = ["labelling_queue"]
