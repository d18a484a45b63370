"""The `kubeup` command: everything that is not a desired state."""
