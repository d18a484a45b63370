"""The state of a GCE stack without the minute that its VMs take to boot."""

from tests.lab.lab import Lab

_NO_WAITING = r"""
import os, re, sys
if re.match(r"kubeup\.gce\.(steps\.(masters|pools|ready)|addons\.step):", sys.orig_argv[-1]):
    print('{"nodes": {}}', flush=True)
    os._exit(0)
"""


def up(lab: Lab) -> None:
    """A real `up` on a cloud with `boot=False`, but steps that wait for the cluster return at once."""
    (lab.dir / "etc/sitecustomize.py").write_text(_NO_WAITING)
    lab.up(env={"PYTHONPATH": str(lab.dir / "etc")})
