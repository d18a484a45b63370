"""Benchmarks. Each module here may have:

- `PAIRS`: by name, a function that runs ours and the baseline once, and returns both times in seconds;
- `scale(machines)`: one run of the everyday operations on a stack of that size, as figures by name.
"""
