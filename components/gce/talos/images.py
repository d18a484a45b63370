"""The Image Factory's images, registered in the project. GCE imports them only from a bucket."""

import pulumi
from pulumi_gcp import compute, storage

from kubeup.gce import plan
from kubeup.gce.config import Machine
from kubeup.gce.context import Context, Part
from kubeup.gce.talos.plan import Image, image
from kubeup.step.resource import Step


class Images(Part):
    def __init__(self, name: str, context: Context, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self._context, config = context, context.config
        unique = Step(f"{name}-id", "kubeup.gce.steps.bucket:unique", remember=True, opts=self.child())
        self._bucket = storage.Bucket(
            name,
            name=unique.result.apply(lambda made: plan.bucket(config, "talos", made["id"])),
            project=config.project,
            location=config.region.upper(),
            uniform_bucket_level_access=True,
            public_access_prevention="enforced",
            force_destroy=True,
            labels=plan.labels(config),
            opts=self.child(),
        ).name
        wanted = dict.fromkeys(image(config, machine) for machine in (config.masters, *config.pools.values()))
        # Each is a resource of its own: replacing an image would reach the disks that were made from it.
        self._links = {each: self._register(f"{name}-{each.name}", each) for each in wanted}
        self.register_outputs({})

    def link(self, machine: Machine) -> pulumi.Output[str]:
        return self._links[image(self._context.config, machine)]

    def _register(self, name: str, wanted: Image) -> pulumi.Output[str]:
        config, file = self._context.config, f"{wanted.name}.tar.gz"
        staged = self._context.step(
            name,
            "kubeup.gce.talos.staging:copy",
            delete="kubeup.gce.talos.staging:remove",
            settings={"url": wanted.url, "bucket": self._bucket, "object": file},
            opts=self.child(),
        )
        features = ("GVNIC", "UEFI_COMPATIBLE", "VIRTIO_SCSI_MULTIQUEUE")
        return compute.Image(
            name,
            name=f"{config.name}-{wanted.name}",
            project=config.project,
            raw_disk={
                "source": pulumi.Output.concat("https://storage.googleapis.com/", self._bucket, "/", file)
            },
            guest_os_features=[compute.ImageGuestOsFeatureArgs(type=feature) for feature in features],
            labels=plan.labels(config),
            opts=self.child([staged]),
        ).self_link
