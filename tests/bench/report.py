"""`kubeup report` without credentials, against `tofu plan` of the same resources, stack by stack."""

import json
import re
import shutil
import time

from tests.lab import tools
from tests.lab.gce.control import PROVIDER_TOKEN
from tests.lab.lab import Lab
from tests.lab.plugins.shape import terraform_type
from tests.lab.plugins.wire import UNKNOWN
from tests.report.repository import Repository

GOOGLE = "registry.terraform.io/hashicorp/google"
STACKS = [f"prod-{number}" for number in range(10)]


def _arguments(inputs, block):
    """Pulumi's inputs by Terraform's names. A value that another resource gives stays unknown."""
    names = {**block.get("attributes", {}), **block.get("block_types", {})}
    arguments = {}
    for key, value in inputs.items():
        snake = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key)
        if key.startswith("__"):
            continue
        name = next(name for name in (snake, snake[:-1], snake[:-2], f"{snake[:-3]}y") if name in names)
        if "block" in names[name]:
            items = value if isinstance(value, list) else [value]
            arguments[name] = [_arguments(item or {}, names[name]["block"]) for item in items]
        else:
            text = json.dumps(value).replace("${", "$${").replace("%{", "%%{")
            value = json.loads(text.replace(UNKNOWN, "${terraform_data.later.id}"))
            flattened = isinstance(value, str) and names[name]["type"][0] in ("list", "set")
            arguments[name] = [value] if flattened else value
    return arguments


def _tofu_project(lab):
    """The Google resources of the selected stack, as an initialised OpenTofu project."""
    folder = lab.dir / "tofu"
    folder.mkdir()
    document = {
        "terraform": {"required_providers": {"google": {"source": GOOGLE}}},
        "provider": {"google": {"project": "example-project", "access_token": PROVIDER_TOKEN}},
        "resource": {"terraform_data": {"later": {}}},
    }
    (folder / "main.tf.json").write_text(json.dumps(document))
    lab.run("tofu", "init", f"-plugin-dir={tools.TOOLS}/programs/plugins", cwd=folder)
    providers = lab.run("tofu", "providers", "schema", "-json", cwd=folder).json()["provider_schemas"]
    schemas = providers[GOOGLE]["resource_schemas"]
    steps = lab.pulumi("preview", "--json").json()["steps"]
    resources = [step["newState"] for step in steps if step["newState"]["type"].startswith("gcp:")]
    for number, resource in enumerate(resources):
        kind = terraform_type(resource["type"])
        arguments = _arguments(resource["inputs"], schemas[kind]["block"])
        document["resource"].setdefault(kind, {})[f"r{number}"] = arguments
    (folder / "main.tf.json").write_text(json.dumps(document))
    return folder, len(resources)


def report():
    with Lab() as lab:
        for stack in STACKS:
            shutil.copy(lab.stack_file("gce-ha"), lab.stack_file(stack))
            lab.configure({"kubernetes": "1.35.0"}, stack)
        repository = Repository(lab, *STACKS)
        for stack in STACKS:
            lab.configure({"kubernetes": "1.36.0"}, stack)
        lab.use(STACKS[0], boot=False)  # the provider asks the cloud a few things even to plan
        repository.commit()
        folder, resources = _tofu_project(lab)  # the stacks differ only in their names, so one serves for all

        start = time.perf_counter()
        done = repository.report("--base=main", "--format=markdown")
        ours = time.perf_counter() - start
        assert done.stdout.count("will change") == len(STACKS), done.output

        start = time.perf_counter()
        plans = [
            lab.run("tofu", "plan", "-no-color", "-input=false", cwd=folder, timeout=120) for _ in STACKS
        ]
        baseline = time.perf_counter() - start
        assert all(f"Plan: {resources + 1} to add" in plan.stdout for plan in plans)
    return ours, baseline


PAIRS = {"report": report}
