"""The private buckets: etcd snapshots, and an own build of Kubernetes."""

import pulumi
from pulumi_gcp import storage

from kubeup.gce import plan
from kubeup.gce.access import Access
from kubeup.gce.context import Context, Part
from kubeup.step.resource import Step


class Storage(Part):
    def __init__(
        self, name: str, context: Context, access: Access, build: dict[str, str], opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(name, opts)
        self._config = config = context.config
        self._access = access
        self._unique = Step(
            f"{name}-id", "kubeup.gce.steps.bucket:unique", remember=True, opts=self.child()
        ).result["id"]
        self.grants: list[pulumi.Resource] = []

        self.snapshots = self._bucket(f"{name}-snapshots", "etcd", retain=True)
        # Pulumi leaves the bucket; this deletes it unless it holds snapshots to keep.
        self._tidy = context.step(
            f"{name}-tidy",
            delete="kubeup.gce.steps.bucket:tidy",
            settings={"bucket": self.snapshots, "onDestroy": config.backups.on_destroy},
            opts=self.child(),
        )
        self._grant(f"{name}-snapshots", self.snapshots, "objectUser", "master")
        if config.restore:
            source = config.restore.split("/")[2]
            self._grant(f"{name}-restore-{source}", source, "objectViewer", "master")

        self.release: pulumi.Input[str] = ""
        if config.release:
            self.release = self._bucket(f"{name}-release", "build", retain=False)
            for role in ("master", "node"):
                self._grant(f"{name}-release-{role}", self.release, "objectViewer", role)
            for digest, file in {digest: file for file, digest in build.items()}.items():
                source_file = pulumi.FileAsset(f"{config.release}/{file}")
                self.grants.append(
                    storage.BucketObject(
                        f"{name}-{digest}",
                        name=digest,
                        bucket=self.release,
                        source=source_file,
                        opts=self.child(),
                    )
                )
        self.register_outputs({})

    def _bucket(self, name: str, purpose: str, *, retain: bool) -> pulumi.Output[str]:
        config = self._config
        return storage.Bucket(
            name,
            name=self._unique.apply(lambda unique: plan.bucket(config, purpose, unique)),
            project=config.project,
            location=config.region.upper(),
            uniform_bucket_level_access=True,
            public_access_prevention="enforced",
            force_destroy=not retain,
            labels=plan.labels(config),
            opts=self.child(retain_on_delete=retain),
        ).name

    def _grant(self, name: str, bucket: pulumi.Input[str], role: str, account: str) -> None:
        grant = storage.BucketIAMMember(
            name,
            bucket=bucket,
            role=f"roles/storage.{role}",
            member=self._access.member(account),
            opts=self.child([self._tidy]),  # revoked while the bucket still exists
        )
        self.grants.append(grant)
