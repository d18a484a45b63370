"""Steps: Python functions that run at apply time, behind `local.Command`.

A step is `def name(call: Call) -> dict | None`. `resource.Step` declares one, and `__main__` runs it.
Its reference (`kubeup.gce.steps.ready:wait`) is saved in users' state, so it must never move.
"""
