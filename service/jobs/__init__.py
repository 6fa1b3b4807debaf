"""Training jobs: the queue, the trainer processes and what a job does."""
