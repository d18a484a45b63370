"""Puts the cloud's parts behind their names and addresses."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from threading import Condition, Event, Thread

from tests.lab.gce import downloads, iap, images, project
from tests.lab.gce.addresses import DOWNLOADS, GOOGLE_APIS, METADATA, OPERATOR
from tests.lab.gce.api import ApiError
from tests.lab.gce.compute import Compute
from tests.lab.gce.control import ADDRESS
from tests.lab.gce.faults import Faults
from tests.lab.gce.fleet import Fleet
from tests.lab.gce.iam import Caller, Iam
from tests.lab.gce.instances import nic_of
from tests.lab.gce.metadata import Metadata
from tests.lab.gce.relay import relay
from tests.lab.gce.secretmanager import SecretManager
from tests.lab.gce.storage import Storage
from tests.lab.gce.vpc import Vpc
from tests.lab.sandbox import Sandbox
from tests.lab.web import Request, Response, Server

GROUP_TICK = 0.25


class Services:
    def __init__(self, lab: Sandbox, boot: bool) -> None:
        self.lab, self.faults, self.state = lab, Faults(), Condition()
        self.iam = Iam(lambda name: name in self.secrets.secrets or name[2:] in self.storage.buckets)
        self.secrets, self.storage = SecretManager(self.iam), Storage(self.iam)
        self.compute = Compute(self.iam, lambda vm, verb, query: self.fleet.vms[vm["id"]].read(verb, query))
        self.metadata = Metadata(self.compute, self.iam, self.state)
        self.fleet = Fleet(lab, self.compute, self.state, self._new_vpc)
        self.default_project: str | None = None  # gcloud's
        self.project = project.Project(self.iam)
        self._apis = {
            "compute.googleapis.com": self.compute,
            "www.googleapis.com": self.compute,
            "secretmanager.googleapis.com": self.secrets,
            "storage.googleapis.com": self.storage,
            **dict.fromkeys(project.HOSTS, self.project),
            "openidconnect.googleapis.com": lambda *_: Response({"email": "operator@example.com"}),
        }
        self.names = dict.fromkeys(self._apis, GOOGLE_APIS) | dict.fromkeys(downloads.NAMES, DOWNLOADS)
        self.names["metadata.google.internal"] = METADATA

        lab.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = self.iam.issue(Caller())
        lab.add_python_program("gcloud", "tests.lab.gce.gcloud")
        lab.add_address(OPERATOR)
        lab.serve(lambda: Server(ADDRESS, self._control))
        lab.serve_https(GOOGLE_APIS, list(self._apis), self._google)
        if boot:
            site = downloads.Downloads(images.site())
            lab.serve_https(DOWNLOADS, downloads.NAMES, partial(self.faults.answer, app=site))
            self.fleet.enable()
        closed = Event()
        lab.cleanup.callback(closed.set)
        Thread(target=self._run_groups, args=(closed,), daemon=True).start()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the state's lock for an edit; then make routers and hosts follow."""
        with self.state:
            yield
            self.fleet.track()
            self.state.notify_all()
        self.fleet.converge()

    def _run_groups(self, closed: Event) -> None:
        while not closed.wait(GROUP_TICK):
            with self.state:
                moved = self.compute.groups.tick()
                self.fleet.track()
            if moved:
                with self.changing():
                    pass

    def _google(self, request: Request) -> Response:
        caller, api = self.iam.caller(request), self._apis[request.host]

        def call(request: Request) -> Response:
            if caller is None:
                raise ApiError(401, "Request had invalid authentication credentials.")
            with self.changing() if api is self.compute and request.method != "GET" else self.state:
                return api(request, caller)

        return self.faults.answer(request, call, from_provider=bool(caller and caller.is_provider))

    def _new_vpc(self, number: int, network: str) -> Vpc:
        return Vpc(self.lab, number, partial(self._metadata, network), self.names.get)

    def _metadata(self, network: str, request: Request) -> Response:
        client = IPv4Address(request.client)
        for vm in list(self.fleet.vms.values()):
            owns = any(client in IPv4Network(cidr) for cidr in (vm.address, *vm.aliases))
            if vm.exists and owns and nic_of(vm.instance)["network"] == network:
                request.host = "metadata.google.internal"
                return self.faults.answer(request, partial(self.metadata.answer, vm=vm))
        return Response(f"{client} is no VM's address", 403)

    def _control(self, request: Request) -> Response:
        arguments = request.json()
        try:
            if request.path == "/default-project":
                return Response(json.dumps(self.default_project))
            with self.state:
                if request.path == "/records":
                    return Response(json.dumps(self.iam.record(**arguments)))
                self.iam.require_service(arguments["project"], "iap")
                path = "projects/{project}/zones/{zone}/instances/{name}".format(**arguments)
                vm = self.fleet.vms[self.compute.store.get(path)["id"]]
            if request.path == "/ssh":
                return Response(iap.ssh_command(self.fleet, vm, arguments["script"]))
            return Response(takeover=partial(_tunnel, iap.dial(self.fleet, vm, arguments["port"])))
        except ApiError as error:
            return Response(str(error), error.code)


def _tunnel(backend: socket.socket, client: socket.socket) -> None:
    client.recv(1)
    relay(client.dup(), backend)
