"""ACK's signed API, through the official SDK. It is slow to import, so only steps load this module."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

from alibabacloud_credentials.client import Client as CredentialChain
from alibabacloud_credentials.exceptions import CredentialException
from alibabacloud_cs20151215 import models
from alibabacloud_cs20151215.client import Client
from alibabacloud_tea_openapi.utils_models import Config

from kubeup.ack.command import BadCommand, Flags, parse
from kubeup.ack.config import AckConfig
from kubeup.errors import KubeupError, NotYet
from kubeup.step.wait import some, wait_until

_PAGE = 100
_REUSE_TOKEN_SECONDS = 600


class Refused(KubeupError):
    """No credentials, or ones that may not do this. Asking again will not help."""

    def __init__(self, text: str, code: str = "") -> None:
        super().__init__(text)
        self.code = code


@dataclass(frozen=True)
class ClusterNode:
    instance: str
    pool: str
    ready: bool
    removing: bool


def _explained(action: str, error: Exception) -> KubeupError:
    cause = getattr(error, "inner_exception", None) or error
    if isinstance(cause, CredentialException):
        return Refused(
            "no Alibaba Cloud credentials; set ALIBABA_CLOUD_ACCESS_KEY_ID and "
            "ALIBABA_CLOUD_ACCESS_KEY_SECRET, run `aliyun configure`, or set attachCommand"
        )
    status, code = getattr(cause, "status_code", None) or 0, str(getattr(cause, "code", ""))
    text = f"ACK's {action}: {f'{code}: ' if status else ''}{str(getattr(cause, 'message', cause))[:400]}"
    passing = status in (409, 429) or code.startswith("Throttling") or code == "ErrorClusterState"
    if 400 <= status < 500 and not passing:
        return Refused(f"{text}; check clusterId, nodePoolId, and the RAM permission cs:{action}", code)
    return NotYet(text)


class Api:
    def __init__(self, config: AckConfig) -> None:
        self._config, endpoints = config, config.endpoints
        scheme, _, host = (endpoints.api or "https://").partition("://")
        self._ca = tempfile.NamedTemporaryFile("w")  # noqa: SIM115 (the SDK takes only a path)
        print(endpoints.ca, file=self._ca, flush=True)
        self._client = Client(
            Config(
                credential=CredentialChain(),
                region_id=config.region,
                endpoint=host or None,
                protocol=scheme,
                ca=self._ca.name if endpoints.ca else None,
                read_timeout=30_000,
            )
        )
        self._commands: dict[bool, tuple[float, Flags]] = {}
        self._minting = Lock()

    def _once(self, action: str, call: Callable[[], Any]) -> Any:
        try:
            return call().body
        except Exception as error:  # the SDK lets its transport's and its JSON parser's errors through
            raise _explained(action, error) from None

    def _ask(self, action: str, call: Callable[[], Any]) -> Any:
        return wait_until(
            lambda: self._once(action, call), "the ACK API", self._config.connect_timeout, interval=4
        )

    def attach_command(self, format_disk: bool) -> Flags:
        """With a new token, which many hosts may share."""
        config = self._config
        request = models.DescribeClusterAttachScriptsRequest(
            nodepool_id=config.node_pool_id, format_disk=format_disk, keep_instance_name=True
        )
        with self._minting:
            minted_at, flags = self._commands.get(format_disk, (None, Flags()))
            if minted_at is None or time.time() - minted_at > _REUSE_TOKEN_SECONDS:
                text = self._ask(
                    "DescribeClusterAttachScripts",
                    lambda: self._client.describe_cluster_attach_scripts(config.cluster_id, request),
                )
                try:
                    flags = parse(text or "", config.region, config.cluster_id)
                except BadCommand as problem:
                    raise KubeupError(f"the attach command from the ACK API {problem}") from None
                self._commands[format_disk] = time.time(), flags
            return flags

    def _page(self, instances: Sequence[str], number: int) -> Any:
        request = models.DescribeClusterNodesRequest(
            instance_ids=",".join(instances) or None, page_number=str(number), page_size=str(_PAGE)
        )
        return self._ask(
            "DescribeClusterNodes",
            lambda: self._client.describe_cluster_nodes(self._config.cluster_id, request),
        )

    def count_nodes(self) -> int:
        return int(self._page([], 1).page.total_count or 0)

    def nodes(self, instances: Sequence[str]) -> dict[str, ClusterNode]:
        """Those of these instances that are in the cluster."""
        found = {}
        for start in range(0, len(instances), _PAGE):
            batch, seen, number = instances[start : start + _PAGE], 0, 1
            while (page := self._page(batch, number)).nodes:
                for node in page.nodes:
                    if node.instance_id in batch:
                        ready, removing = node.node_status == "Ready", node.state == "removing"
                        found[node.instance_id] = ClusterNode(
                            node.instance_id, node.nodepool_id, ready, removing
                        )
                seen, number = seen + len(page.nodes), number + 1
                if seen >= page.page.total_count:
                    break
        return found

    def _start_removal(self, pool: str, instances: list[str]) -> str:
        request = models.RemoveNodePoolNodesRequest(
            instance_ids=instances,
            drain_node=self._config.drain,
            release_node=False,  # releasing would destroy the instance and its disks
            concurrency=True,
        )
        started = self._once(
            "RemoveNodePoolNodes",
            lambda: self._client.remove_node_pool_nodes(self._config.cluster_id, pool, request),
        )
        return str(started.task_id)

    def _require_success(self, task_id: str, names: dict[str, str]) -> None:
        task = self._ask("DescribeTaskInfo", lambda: self._client.describe_task_info(task_id))
        if task.state == "running":
            raise NotYet(
                f"task {task_id} is running; a disruption budget may hold it (see `kubectl get pdb -A`)"
            )
        failed = [
            names.get(item.data, item.data) for item in task.task_result or [] if item.status == "failed"
        ]
        if failed or task.state != "success":
            cause = f"{task.error.code}: {task.error.message}" if task.error else f"its state is {task.state}"
            raise KubeupError(
                f"{some(failed or list(names.values()))}: stage remove: ACK's task {task_id} failed "
                f"({cause}); fix that, or set drain: false, and run the command again"
            )

    def remove(self, names: dict[str, str]) -> None:
        """Drains these instances and takes them out of the cluster. `names` says what to call each."""
        task, asked, failing_since = "", set[str](), None

        def gone() -> None:
            nonlocal task, failing_since
            if task:
                self._require_success(task, names)
                task = ""
            left = list(self.nodes(list(names)).values())
            # A node that an interrupted run asked for is on its way out.
            waiting = [node for node in left if not node.removing and node.instance not in asked]
            if waiting:
                batch = [node.instance for node in waiting if node.pool == waiting[0].pool][:_PAGE]
                try:
                    task, failing_since = self._start_removal(waiting[0].pool, batch), None
                except (
                    NotYet
                ) as reason:  # it may have been accepted all the same, so look before asking again
                    failing_since = failing_since or time.monotonic()
                    if time.monotonic() - failing_since > self._config.connect_timeout:
                        raise KubeupError(str(reason)) from None
                    raise
                asked.update(batch)
            if left:
                raise NotYet(f"{len(left)} still in the cluster")

        wait_until(
            gone, f"ACK to remove {some(list(names.values()))}", self._config.drain_timeout, interval=2
        )
