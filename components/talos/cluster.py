"""The Pulumi component."""

from typing import Any

import pulumi

from kubeup.step.resource import Step, edits, epoch, guard
from kubeup.talos import inputs, render, rules
from kubeup.talos.config import TalosConfig
from kubeup.talos.validate import validate

_STEPS = "kubeup.talos.steps"


class TalosCluster(pulumi.ComponentResource):
    """Installs Talos on machines in maintenance mode, and keeps them as the config says.

    One step changes the whole fleet: it sees old and new together, so it can tell a rename from a
    removal, keep etcd's order, and wait for any number of machines in one of the engine's few slots.
    """

    def __init__(self, name: str, config: TalosConfig, opts: pulumi.ResourceOptions | None = None) -> None:
        validate(config)
        super().__init__("kubeup:index:TalosCluster", name, None, opts)

        def after(*steps: pulumi.Resource) -> pulumi.ResourceOptions:
            return pulumi.ResourceOptions(parent=self, depends_on=[*steps])

        first = pulumi.ResourceOptions(parent=self, depends_on=opts.depends_on if opts else None)
        checked = guard(f"{name}-guard", "kubeup.talos.rules:identity", rules.identity_facts(config), first)
        given = config.keys and config.keys.get_secret_value()
        made = Step(
            f"{name}-keys",
            f"{_STEPS}:keys",
            secrets={"keys": given} if given else None,
            remember=True,
            secret_result=True,
            opts=after(checked),
        )
        keys = given or made.result["keys"]
        machines = Step(
            f"{name}-machines",
            f"{_STEPS}:record_machines",
            delete=f"{_STEPS}:reset_machines",
            settings=inputs.machines(config, f"{pulumi.get_project()}/{pulumi.get_stack()}/{name}"),
            secrets={"keys": keys},
            remember=True,
            opts=after(made),
        )
        templates = Step(
            f"{name}-templates",
            f"{_STEPS}:templates",
            settings={"name": config.name, "configFormat": config.config_format},
            secrets={"keys": keys},
            remember=True,
            secret_result=True,
            opts=after(made),
        )
        converged = Step(
            f"{name}-converge",
            f"{_STEPS}:converge",
            settings=inputs.converge(config),
            secrets={
                "keys": keys,
                "templates": templates.result,
                "machines": machines.result,
                "edits": edits(f"{name}-edits", inputs.digest(config), after(machines)),
                "patches": render.patch_texts(config),
            },
            remember=True,
            opts=after(machines, templates),
        )
        # These run nothing. They make a preview name each node that is added, changed or removed.
        for key, node in config.machines.items():
            Step(f"{name}-node-{key}", settings=inputs.node_record(config, node), opts=after(converged))

        addresses = {key: node.address or node.maintenance_address for key, node in config.machines.items()}
        self.endpoint = pulumi.Output.from_input(
            render.chosen_endpoint(config) or machines.result["endpoint"]
        )
        self.done = Step(
            f"{name}-credentials",
            f"{_STEPS}:credentials",
            settings={
                "name": config.name,
                "endpoint": render.chosen_endpoint(config) or self.endpoint,
                "controlPlanes": [addresses[key] for key in config.control_planes],
                "epoch": epoch(),
            },
            secrets={"keys": keys},
            secret_result=True,
            opts=after(converged),
        )
        self.kubeconfig: pulumi.Output[str] = pulumi.Output.secret(self.done.result["kubeconfig"])
        self.talosconfig: pulumi.Output[str] = pulumi.Output.secret(self.done.result["talosconfig"])
        self.nodes = {
            key: {"hostname": node.hostname, "role": node.role, "address": addresses[key]}
            for key, node in config.machines.items()
        }
        self.outputs: dict[str, Any] = {
            "endpoint": self.endpoint,
            "nodes": self.nodes,
            "kubeconfig": self.kubeconfig,
            "talosconfig": self.talosconfig,
        }
        self.register_outputs({"endpoint": self.endpoint})
