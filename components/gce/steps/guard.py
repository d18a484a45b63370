"""Refuses harmful edits, judging versions by what the masters run."""

from dataclasses import replace
from typing import Any

from kubeup.gce.steps import diagnosis
from kubeup.gce.steps.site import Site, Vm
from kubeup.step import guard
from kubeup.step.call import Call
from kubeup.versions import numbers


def _running_versions(site: Site, saved: dict[str, Any]) -> list[str]:
    masters = [Vm(f"{saved['name']}-master-{index}", zone) for index, zone in enumerate(saved["zones"])]
    reports = [diagnosis.report(site, vm) for vm in masters]
    versions = [report.version for report in reports if report and report.version]
    return sorted(set(versions), key=numbers) if len(versions) == len(masters) else []


def check(call: Call) -> dict[str, Any]:
    saved, wanted = call.previous, call.settings["facts"]
    if saved is not None:
        # After a failed upgrade the saved version is ahead of the cluster, and going back must stay possible.
        running = _running_versions(Site(call), saved) if saved["kubernetes"] != wanted["kubernetes"] else []
        for version in running or [saved["kubernetes"]]:
            guard.check(replace(call, previous=saved | {"kubernetes": version}))
    return {**wanted, "inOrder": saved is not None}
