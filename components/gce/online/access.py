"""Which APIs are on, and what the deployer may do."""

from collections.abc import Iterator

from kubeup.gce.online.project import Project, reason
from kubeup.gce.steps.google import GoogleRefusal, last_part
from kubeup.topologies import Finding

# A few permissions of each role that `up` needs. Any role that holds them will do.
_ROLES = {
    "compute.admin": [
        f"compute.{kind}.create"
        for kind in ("instances", "instanceGroupManagers", "disks", "firewalls", "forwardingRules")
    ],
    "iam.serviceAccountAdmin": ["iam.serviceAccounts.create", "iam.serviceAccounts.setIamPolicy"],
    "iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
    "resourcemanager.projectIamAdmin": ["resourcemanager.projects.setIamPolicy"],
    "secretmanager.admin": [f"secretmanager.{p}" for p in ("secrets.setIamPolicy", "versions.access")],
    "serviceusage.serviceUsageAdmin": ["serviceusage.services.enable"],
    "storage.admin": ["storage.buckets.create"],  # an Owner has the rest only on the bucket itself
}
_IAP_ROLE = {"iap.tunnelResourceAccessor": ["iap.tunnelInstances.accessViaIAP"]}


def enabled_apis(project: Project) -> set[str]:
    url = f"https://serviceusage.googleapis.com/v1/projects/{project.config.project}/services"
    found = project.google.list(url, "services", filter="state:ENABLED", pageSize="200")
    return {last_part(service["name"]) for service in found}


def permissions(project: Project) -> Iterator[Finding]:
    name, roles = project.config.project, _ROLES | (_IAP_ROLE if project.config.private else {})
    url = f"https://cloudresourcemanager.googleapis.com/v1/projects/{name}:testIamPermissions"
    try:
        reply = project.google.request("POST", url, {"permissions": [p for r in roles.values() for p in r]})
    except GoogleRefusal as refusal:
        if refusal.status != 403:
            raise
        # It takes no permission, so its API is off; and without that one, `up` cannot enable any.
        yield Finding("permissions", reason(refusal), project.enable("cloudresourcemanager.googleapis.com"))
        return
    held = set(reply.json().get("permissions", []))
    lacking = {role: [p for p in wanted if p not in held] for role, wanted in roles.items()}
    member = f"serviceAccount:{project.config.impersonate}" if project.config.impersonate else "user:EMAIL"
    for role, permissions in lacking.items():
        if permissions:
            grant = f"gcloud projects add-iam-policy-binding {name} --member={member} --role=roles/{role}"
            yield Finding("permissions", f"lacking {', '.join(permissions)}", grant)
    if not any(lacking.values()):
        yield Finding("permissions", "enough to deploy")
