"""Stand-in machines on loopback, and the steps called as the engine would call them, without the engine."""

import copy
import functools
import itertools
import json
import os
from pathlib import Path

from kubeup.config.load import from_given
from kubeup.step import edits
from kubeup.step.call import Call, gather, spread
from kubeup.talos import inputs, render, steps
from kubeup.talosctl.keys import Keys
from tests.lab.talos import Rack

_subnets = itertools.count()


@functools.cache
def keys(_which=0):
    return Keys.generate()


def configured(root=Path(), **settings):
    base = {
        "topology": "talos",
        "name": "test",
        "talos": "1.12.6",
        "configFormat": "v1.12",
        "kubernetes": "1.34.3",
    }
    return from_given(base | settings, root).config


class Site:
    """`settings` is the stack file. `cpN` is leased .10N and moves to .1N; `wN` stays at .2N."""

    def __init__(self):
        self.prefix = f"127.{os.getpid() % 250 + 2}.{next(_subnets) % 256}"
        self.rack = Rack(install_seconds=0.05, boot_seconds=0.1, join_seconds=0.05)
        self.nodes, self.keys, self.owner, self.saved = {}, keys(), "kubeup/test/cluster", {}
        defaults = {"disk": "/dev/sda", "interface": "eth0"}
        self.settings = {"vip": self.at(10), "defaults": defaults, "nodes": self.nodes, "timeout": 120}

    def at(self, host):
        return f"{self.prefix}.{host}"

    def declare(self, *names):
        for name in names:
            number = int(name[-1])
            self.nodes[name] = {"role": "worker", "addresses": [self.at(f"{20 + number}/24")]}
            if name.startswith("cp"):
                place = {
                    "addresses": [self.at(f"{10 + number}/24")],
                    "maintenanceAddress": self.at(100 + number),
                }
                self.nodes[name] = {"role": "controlplane", **place}

    def lease(self, name):
        return self.nodes[name].get("maintenanceAddress") or self.nodes[name]["addresses"][0]

    def add(self, *names, **hardware):
        """Declare nodes, and power on a machine for each."""
        self.declare(*names)
        return self.rack.add(*map(self.lease, names), **{"version": self.config.talos, **hardware})

    def running(self, *names, **settings):
        """Bring a cluster up, and start the record anew."""
        self.settings |= settings
        self.add(*names)
        self.up()
        self.rack.journal.clear()
        self.rack.most_down = 0
        return self

    @property
    def config(self):
        return configured(**copy.deepcopy(self.settings))

    @property
    def cluster(self):
        (only,) = self.rack.clusters
        return only

    @property
    def members(self):
        return sorted(member.name for member in self.cluster.members.values())

    def step(self, function, settings, secrets):
        """Runs only if its inputs changed, and is saved only if it succeeds."""
        variables = {name: json.dumps(value, sort_keys=True) for name, value in spread(settings).items()}
        old = self.saved.get(function)
        call = Call(gather(variables), json.loads(json.dumps(secrets, sort_keys=True)), old and old.previous)
        if not old or (old.settings, old.secrets) != (call.settings, call.secrets):
            self.saved[function] = Call(call.settings, call.secrets, json.loads(json.dumps(function(call))))
        return self.saved[function].previous

    def up(self, **changes):
        self.settings |= changes
        config, secret = self.config, {"keys": self.keys.text}
        machines = self.step(steps.record_machines, inputs.machines(config, self.owner), secret)
        templates = self.step(
            steps.templates, {"name": config.name, "configFormat": config.config_format}, secret
        )
        more = {"templates": templates, "machines": machines, "patches": render.patch_texts(config)}
        more["edits"] = self.step(edits.count, {}, {"watched": inputs.digest(config)})
        self.step(steps.converge, inputs.converge(config), secret | more)

    def destroy(self):
        steps.reset_machines(self.saved[steps.record_machines])
        self.saved.clear()

    def when(self, hostname, event, action):
        """Call `action(machine)` in the rack's thread, the first time that this happens."""

        def observe(machine, seen):
            if hostname in (None, machine.hostname) and seen.startswith(event):
                self.rack.observers.remove(observe)
                action(machine)

        self.rack.observers.append(observe)

    def names(self, *events):
        return [name for name, _ in self.rack.events(*events)]
