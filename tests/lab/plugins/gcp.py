"""Stand-in for pulumi-gcp 10.2.0: the real Terraform provider validates, plans and applies, against the lab.

For services, accounts and grants the provider only validates and plans: its apply sleeps for seconds
to let Google's IAM settle. The lab's cloud is told of those directly.
"""

import base64
import json
import re
import secrets
from contextlib import suppress
from typing import Any

from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import provider_pb2 as pb

from tests.lab.gce.control import ControlError, control
from tests.lab.plugins.shape import Shape, same, terraform_type
from tests.lab.plugins.terraform import Provider, pack, steps, unpack
from tests.lab.plugins.wire import UNKNOWN, FailedError, Plugin, Properties, differences, dump, load, type_of

RECORDED = re.compile(r"google_(project_service|service_account|\w+_iam_member)")


class Resource:
    """One resource's calls to the provider."""

    def __init__(self, provider: Provider, kind: str, shape: Shape, saved: Any = None) -> None:
        self.provider, self.kind, self.shape = provider, kind, shape
        self.prior, self.private = None, b""
        if saved is not None:
            meta = json.loads(saved["__meta"])
            self.prior = shape.to_terraform(load(saved), state=True) | meta["rest"]
            self.private = base64.b64decode(meta["private"])

    def plan(self, inputs: Properties) -> tuple[Any, Any]:
        config = self.shape.to_terraform(inputs)
        proposed = self.shape.propose(self.prior, config)
        fields = {"prior_state": pack(self.prior), "prior_private": self.private, "config": pack(config)}
        return config, self._call("PlanResourceChange", proposed_new_state=pack(proposed), **fields)

    def change(self, inputs: Properties, preview: bool) -> Any:
        config, plan = self.plan(inputs)
        self.private = plan.planned_private
        return unpack(plan.planned_state) if preview else self.apply(config, unpack(plan.planned_state))

    def apply(self, config: Any, planned: Any) -> Any:
        if RECORDED.fullmatch(self.kind):
            action = "delete" if planned is None else "update" if self.prior else "create"
            return self._record(action, planned or self.prior)
        fields = {"prior_state": pack(self.prior), "planned_private": self.private, "config": pack(config)}
        applied = self._call("ApplyResourceChange", planned_state=pack(planned), **fields)
        self.private = applied.private
        return unpack(applied.new_state)

    def read(self) -> Any:
        if RECORDED.fullmatch(self.kind):
            return self._record("read", self.prior)
        return unpack(
            self._call("ReadResource", current_state=pack(self.prior), private=self.private).new_state
        )

    def outputs(self, state: Any) -> Any:
        """The state as Pulumi's outputs, with what they cannot hold under __meta."""
        shown = self.shape.to_pulumi(state)
        restored = self.shape.to_terraform(shown, state=True)
        rest = {name: value for name, value in state.items() if not same(value, restored[name])}
        meta = {"rest": rest, "private": base64.b64encode(self.private).decode()}
        return dump(shown | {"__meta": json.dumps(meta)})

    def _call(self, method: str, **fields: Any) -> Any:
        return self.provider.call(method, type_name=self.kind, **fields)

    def _record(self, action: str, state: Any) -> Any:
        known = {name: None if value == UNKNOWN else value for name, value in state.items()}
        try:
            computed = control(
                "records", action=action, kind=self.kind, state=known, project=self.provider.project
            )
        except ControlError as error:
            raise FailedError(str(error)) from None
        return None if computed is None else known | computed


class Gcp(Plugin):
    version = "10.2.0"

    def Configure(self, request: Any, context: Any) -> Any:
        settings = load(request.args)
        self._shapes: dict[str, Shape] = {}
        self._provider = Provider({name: settings.get(name) for name in ("project", "region", "zone")})
        return super().Configure(request, context)

    def Check(self, request: Any, context: Any) -> Any:
        inputs, olds = request.news, request.olds
        try:
            resource = self._resource(request)
            nameless = "name" not in inputs and "namePrefix" not in inputs
            if nameless and re.fullmatch(r"google_(compute_\w+|storage_bucket)", resource.kind):
                fresh = f"{request.urn.split('::', 3)[3]}-{secrets.token_hex(4)[:7]}"
                inputs.update(
                    {"name": olds["name"] if "__defaults" in olds else fresh, "__defaults": ["name"]}
                )
            config = pack(resource.shape.to_terraform(load(inputs)))
            self._provider.call("ValidateResourceTypeConfig", type_name=resource.kind, config=config)
        except FailedError as error:
            return pb.CheckResponse(failures=[pb.CheckFailure(reason=str(error))])
        return pb.CheckResponse(inputs=inputs)

    def Diff(self, request: Any, context: Any) -> Any:
        resource, inputs = self._resource(request, request.olds), _without_ignored(request)
        fields, old_inputs = resource.shape.fields, load(request.old_inputs)
        if isinstance(asset := inputs.get("source"), dict):  # the engine leaves an asset's path out of a diff
            unchanged = asset["hash"] == old_inputs["source"]["hash"]
            inputs["source"] = old_inputs["source"] = resource.prior["source"]
            inputs["source"] += "" if unchanged else asset["hash"]
        plan = resource.plan(inputs)[1]
        planned, forced = (
            unpack(plan.planned_state),
            {steps(path)[0] for path in plan.requires_replace} - {"id"},
        )
        changed = [
            name
            for name, field in fields.items()
            if not same(planned[field.name], resource.prior[field.name])
        ]
        replaces = [name for name in changed if fields[name].name in forced]
        # A plan also shows values that merely follow from an edit; name the edit where there is one.
        edited = [name for name in changed if inputs.get(name) != old_inputs.get(name)]
        before, after = resource.shape.to_pulumi(resource.prior), resource.shape.to_pulumi(planned)
        detail = {}
        for name in edited or changed:
            old, new = (old_inputs, inputs) if edited else (before, after)
            for path, kind in dict(differences(name, old.get(name), new.get(name))).items() or [
                (name, "UPDATE")
            ]:
                detail[path] = pb.PropertyDiff(
                    kind=kind + "_REPLACE" * (name in replaces), inputDiff=bool(edited)
                )
        if replaces and not set(replaces) & set(edited or changed):
            detail[replaces[0]] = pb.PropertyDiff(kind="UPDATE_REPLACE")
        # The bridge deletes first when the user chose the name, since two cannot share it.
        named = "name" in inputs and "__defaults" not in request.news
        return pb.DiffResponse(
            changes="DIFF_SOME" if changed else "DIFF_NONE",
            diffs=edited or changed,
            detailedDiff=detail,
            hasDetailedDiff=True,
            deleteBeforeReplace=bool(replaces) and named,
        )

    def Create(self, request: Any, context: Any) -> Any:
        resource = self._resource(request)
        state = resource.change(load(request.properties), request.preview)
        return pb.CreateResponse(
            id="" if request.preview else state["id"], properties=resource.outputs(state)
        )

    def Update(self, request: Any, context: Any) -> Any:
        resource = self._resource(request, request.olds)
        return pb.UpdateResponse(
            properties=resource.outputs(resource.change(_without_ignored(request), request.preview))
        )

    def Read(self, request: Any, context: Any) -> Any:
        if "__meta" not in request.properties:
            raise FailedError("lab: the stand-in cannot import or get resources")
        resource = self._resource(request, request.properties)
        if (state := resource.read()) is None:
            return pb.ReadResponse()
        return pb.ReadResponse(id=request.id, properties=resource.outputs(state), inputs=request.inputs)

    def Delete(self, request: Any, context: Any) -> Any:
        self._resource(request, request.properties).apply(None, None)
        return Empty()

    def _resource(self, request: Any, saved: Any = None) -> Resource:
        kind, schemas = terraform_type(type_of(request.urn)), self._provider.schema.resource_schemas
        if kind not in self._shapes:
            if kind not in schemas:
                raise FailedError(f"the provider has no {kind}")
            self._shapes[kind] = Shape(schemas[kind].block)
        return Resource(self._provider, kind, self._shapes[kind], saved)


def _without_ignored(request: Any) -> Properties:
    """The new inputs, with the saved state's value at each path of ignoreChanges."""

    def keep(old: Any, new: Any, path: list[str]) -> None:
        every = range(len(new)) if isinstance(new, list) else list(new)
        for key in every if path[0] == "*" else [int(path[0]) if isinstance(new, list) else path[0]]:
            with suppress(LookupError, TypeError):
                if path[1:]:
                    keep(old[key], new[key], path[1:])
                elif isinstance(new[key], dict | list):
                    pass  # the engine has put the old inputs here; state would add computed values
                else:
                    new[key] = old[key]

    inputs, state = load(request.news), load(request.olds)
    for path in request.ignoreChanges:
        keep(state, inputs, [quoted or plain for quoted, plain in re.findall(r'"([^"]*)"|([\w*-]+)', path)])
    return inputs


if __name__ == "__main__":
    Gcp().serve()
