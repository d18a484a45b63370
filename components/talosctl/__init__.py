"""Talos Linux, for every topology that runs it: keys, machine configs, one node, and a cluster of them."""
