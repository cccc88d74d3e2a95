"""From an accepted upload to a published version: job records, the queue, the worker and its process."""
