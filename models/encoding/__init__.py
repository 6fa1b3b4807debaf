"""From features to the network's inputs."""
