"""What happens on GCE at apply time."""
