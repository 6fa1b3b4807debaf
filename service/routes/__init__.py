"""One blueprint for each resource or protocol. Routes only translate; operations decide."""
