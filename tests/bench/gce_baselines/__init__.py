"""What the GCE benchmarks compare kubeup with."""
