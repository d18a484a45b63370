"""What a GCE cluster declares because it runs Talos."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pulumi

from kubeup.gce import plan, rules, vm
from kubeup.gce.balancer import ApiBalancer
from kubeup.gce.context import Context, Part
from kubeup.gce.talos import configs
from kubeup.gce.talos import plan as talos
from kubeup.gce.talos.control_plane import TalosControlPlane
from kubeup.gce.talos.images import Images
from kubeup.gce.talos.limits import CONFIG_FORMAT
from kubeup.step.resource import Step, epoch
from kubeup.talosctl import documents

_STEPS = "kubeup.gce.talos.steps"


class Talos:
    """See `kubeup.gce.vm.System`."""

    def __init__(self, name: str, cluster: Part, context: Context) -> None:
        self._name, self._cluster, self._config = name, cluster, context.config
        config = context.config
        # Before the guard, which needs them to ask the masters what they run.
        self._keys = Step(
            f"{name}-talos-keys",
            f"{_STEPS}:keys",
            settings={"name": config.name, "format": CONFIG_FORMAT},
            secrets={"keys": config.keys.get_secret_value()} if config.keys else None,
            remember=True,
            secret_result=True,
            opts=cluster.child(),
        ).result
        self.guard = context.step(
            f"{name}-guard",
            f"{_STEPS}:check",
            settings={
                "rules": "kubeup.gce.rules:refusals",
                "facts": rules.facts(config),
                "masters": talos.master_digest(config),
            },
            secrets={"keys": self._keys["keys"]},
            remember=True,
            opts=cluster.child(),
        )

    def declare_masters(
        self,
        ground: vm.Ground,
        balancer: ApiBalancer,
        apis: Sequence[pulumi.Resource],
        firewall_rules: Sequence[pulumi.Resource],
    ) -> vm.Ground:
        name, child = self._name, self._cluster.child
        self._images = Images(f"{name}-images", ground.context, child(apis))
        self._context = replace(ground.context, endpoint=balancer.endpoint, ca=self._keys["ca"])
        ground, self._internal = replace(ground, context=self._context), balancer.internal
        self._issued = self._context.step(
            f"{name}-credentials",
            f"{_STEPS}:credentials",
            settings={"epoch": epoch()},
            secrets={"keys": self._keys["keys"]},
            remember=True,
            secret_result=True,
            opts=child(firewall_rules),
        ).result
        image = self._images.link(self._config.masters)
        masters = TalosControlPlane(
            f"{name}-master", ground, balancer, image, self._keys, self.guard.result["edits"], child(apis)
        )
        self.gates = [masters.converged]
        return ground

    def masters_changed(self) -> pulumi.Output[list[pulumi.Resource]]:
        gates: list[pulumi.Resource] = list(self.gates)
        return self.guard.result.apply(lambda checked: gates if checked["inOrder"] else [])

    def software(self, pool_name: str) -> vm.Software:
        config = self._config

        def user_data(zone: str) -> pulumi.Output[str]:
            overlays = talos.shared(config), talos.worker(config, pool_name, zone)
            text = pulumi.Output.all(self._keys["worker"], self._internal).apply(
                lambda known: documents.dump(
                    configs.render(known[0], talos.blanks(config, known[1]), *overlays)
                )
            )
            return pulumi.Output.secret(text)

        # A template for each zone, because only its config can tell a node the zone for its label.
        metadata = {
            group.zone: {"user-data": user_data(group.zone)} for group in plan.groups(config, pool_name)
        }
        image = self._images.link(config.pools[pool_name])
        return vm.Software(talos.pool_digest(config, pool_name), image, metadata, secret=True)

    def ready(self, settings: dict[str, Any]) -> Step:
        return self._context.step(
            f"{self._name}-ready",
            f"{_STEPS}:wait",
            delete="kubeup.gce.steps.ready:announce_destroy",
            settings=settings,
            opts=self._cluster.child(),
        )

    def credentials(self, endpoint: pulumi.Output[str]) -> dict[str, pulumi.Output[str]]:
        issued = pulumi.Output.all(endpoint, self._issued).apply(lambda known: known[1])
        return {name: issued[name] for name in ("kubeconfig", "talosconfig")}
