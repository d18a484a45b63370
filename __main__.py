"""Reads the stack's config, declares its topology and exports the outputs."""

from kubeup.program import run

run()
