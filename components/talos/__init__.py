"""Talos Linux on machines of your own."""
