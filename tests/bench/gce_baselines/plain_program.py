"""Writes a plain Pulumi program that declares a stack's resources with literal inputs."""

import re
from typing import Any

from tests.lab.plugins.wire import SECRET, SIGNATURE

HEAD = """import json, pulumi
from pulumi_command import local
from pulumi_gcp import compute, projects, secretmanager, serviceaccount, storage
secret = lambda text: pulumi.Output.secret(json.loads(text))
"""


def plain_program(state: list[dict[str, Any]]) -> str:
    """From an export that shows secrets. It keeps names, parents and order, so it previews no change."""
    resources = [resource for resource in state if not resource["type"].startswith("pulumi:")]
    variables = {resource["urn"]: f"r{index}" for index, resource in enumerate(resources)}
    lines = [HEAD]
    for resource in resources:
        after = ", ".join(variables[urn] for urn in resource.get("dependencies", []))
        options = (
            f"opts=pulumi.ResourceOptions(parent={variables.get(resource['parent'])}, depends_on=[{after}])"
        )
        name, kind = resource["urn"].split("::", 3)[3], resource["type"]
        if resource["custom"]:
            inputs = "".join(
                f"{_snake(key)}={_literal(value)}, "
                for key, value in resource["inputs"].items()
                if key[0] != "_"
            )
            call = f"{re.split('[:/]', kind)[1]}.{kind.rpartition(':')[2]}({name!r}, {inputs}{options})"
        else:
            call = f"pulumi.ComponentResource({kind!r}, {name!r}, {options})"
        lines.append(f"{variables[resource['urn']]} = {call}")
    return "\n".join(lines)


def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if not isinstance(value, dict):
        return repr(value)
    if value.get(SIGNATURE) == SECRET:
        return f"secret({value['plaintext']!r})"
    return f"{{{', '.join(f'{key!r}: {_literal(item)}' for key, item in value.items())}}}"
