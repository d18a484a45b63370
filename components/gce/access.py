"""The VMs' service accounts, and the secrets that each may read."""

import pulumi
from pulumi_gcp import projects, secretmanager, serviceaccount

from kubeup.gce import plan
from kubeup.gce.addons.access import master_roles
from kubeup.gce.config import GceConfig
from kubeup.gce.context import Part


class Access(Part):
    """Grants are always single members: a binding or a policy would remove other people's."""

    def __init__(self, name: str, config: GceConfig, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, opts)
        self._name_prefix, self._config = name, config
        self.grants: list[pulumi.Resource] = []
        self.accounts = {
            "master": self._account("master", [*master_roles(config), *config.roles.masters]),
            "node": self._account("node", config.roles.nodes),
        }
        # Attaching a disk to a VM counts as acting as that VM's account.
        for role, account in self.accounts.items() if config.addons.disks else ():
            serviceaccount.IAMMember(
                f"{name}-acts-as-{role}",
                service_account_id=account.name,
                role="roles/iam.serviceAccountUser",
                member=self.member("master"),
                opts=self.child(),
            )
        self.register_outputs({})

    def member(self, role: str) -> pulumi.Output[str]:
        return pulumi.Output.concat("serviceAccount:", self.accounts[role].email)

    def _account(self, role: str, project_roles: list[str]) -> serviceaccount.Account:
        config = self._config
        account = serviceaccount.Account(
            f"{self._name_prefix}-{role}",
            account_id=f"{config.name}-{role}",
            project=config.project,
            display_name=f"Kubernetes {role}s of {config.name}",
            opts=self.child(),
        )
        for granted in sorted(set(project_roles)):
            projects.IAMMember(
                f"{self._name_prefix}-{role}-{granted}",
                project=config.project,
                role=granted,
                member=pulumi.Output.concat("serviceAccount:", account.email),
                opts=self.child(),
            )
        return account

    def secret(self, purpose: str, content: pulumi.Output[str], readers: list[str]) -> str:
        """Stores a secret Output. Returns its `latest` path, so that a new join token changes no template."""
        config, name = self._config, f"{self._name_prefix}-{purpose}"
        secret_id = f"{config.name}-{purpose}"
        secret = secretmanager.Secret(
            name,
            secret_id=secret_id,
            project=config.project,
            replication={"user_managed": {"replicas": [{"location": config.region}]}},
            labels=plan.labels(config),
            opts=self.child(),
        )
        version = secretmanager.SecretVersion(name, secret=secret.id, secret_data=content, opts=self.child())
        self.grants.append(version)
        self.grants.extend(
            secretmanager.SecretIamMember(
                f"{name}-{reader}",
                project=config.project,
                secret_id=secret.secret_id,
                role="roles/secretmanager.secretAccessor",
                member=self.member(reader),
                opts=self.child(),
            )
            for reader in readers
        )
        return f"projects/{config.project}/secrets/{secret_id}/versions/latest"
