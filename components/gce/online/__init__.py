"""`kubeup check --online`: whether the project, and this machine, are ready for the stack."""

from collections.abc import Callable, Iterator

from kubeup.errors import KubeupError
from kubeup.gce import services
from kubeup.gce.config import GceConfig
from kubeup.gce.online import access, catalog, headroom, network, reach
from kubeup.gce.online.project import Project, reason
from kubeup.gce.steps.google import LOG_IN, Google, GoogleBusy, GoogleRefusal
from kubeup.topologies import Finding

_TRY_AGAIN = "check the connection to googleapis.com, and try again"


def _attempt(
    subject: str, check: Callable[[Project], Iterator[Finding]], project: Project
) -> Iterator[Finding]:
    try:
        yield from check(project)
    except GoogleRefusal as refusal:
        fix = _TRY_AGAIN if isinstance(refusal, GoogleBusy) else "check your roles, and the project's billing"
        yield Finding(subject, reason(refusal), fix)


def _shut_out(config: GceConfig, error: KubeupError) -> Finding:
    if isinstance(error, GoogleBusy):
        return Finding("project", reason(error), _TRY_AGAIN)
    if isinstance(error, GoogleRefusal) and error.status != 401:
        enable = f"gcloud services enable serviceusage.googleapis.com --project={config.project}"
        fix = f"check gcp:project and your roles/serviceusage.serviceUsageAdmin, then: {enable}"
        return Finding("project", reason(error), fix)
    grant = f"; you need roles/iam.serviceAccountTokenCreator on {config.impersonate}"
    return Finding("credentials", reason(error), LOG_IN + grant * bool(config.impersonate))


def findings(config: GceConfig) -> Iterator[Finding]:
    yield reach.gcloud(config)
    key = config.credentials.get_secret_value() if config.credentials else None
    try:
        project = Project(config, Google(config.project, key, config.impersonate, config.delegates))
        enabled = access.enabled_apis(project)
    except KubeupError as error:
        yield _shut_out(config, error)
        return
    yield Finding("credentials", f"accepted for {config.project}")
    off = [api for api in services.required(config) if api not in enabled]
    yield Finding("APIs", f"`pulumi up` will enable {', '.join(off)}" if off else "enabled")
    yield from _attempt("permissions", access.permissions, project)
    if "compute.googleapis.com" in off:
        text = f"not checked, nor zones and machine types, until: {project.enable('compute.googleapis.com')}"
        yield Finding("quota", text)
        return
    for subject, check in {
        "zones": catalog.zones,
        "machine types": catalog.offers,
        "network.existing": network.subnet,
        "quota": headroom.quotas,
        "Kubernetes API": reach.api,
    }.items():
        yield from _attempt(subject, check, project)
