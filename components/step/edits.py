"""Counts edits; see `kubeup.step.resource.edits`."""

from kubeup.step.call import Call


def count(call: Call) -> dict[str, int]:
    return {"edits": (call.previous or {}).get("edits", 0) + 1}
