"""The lab: a network with no route out, where the real Pulumi engine runs against stand-ins. See docs/lab.md.

Nothing is imported here, because the stand-in plugins live below this package and must start quickly.
"""
