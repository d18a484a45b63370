"""Every stack in the manual is valid, and every command and link in it exists."""

import json
import re
import shlex
import subprocess
from functools import cache
from itertools import groupby, takewhile

import click
import pytest
from jsonschema import Draft7Validator

from kubeup.cli.check import checked
from kubeup.cli.main import main
from kubeup.config import goyaml, stackfile
from kubeup.scaffold.schema import stack_schema
from tests.lab.tools import REPO
from tests.manual.pages import BLOCKS, PAGES, write_files

SCHEMA = Draft7Validator(stack_schema())


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.is_stack], ids=str)
def test_a_stack_is_valid(block, tmp_path):
    config = block.config
    if "kubeup:topology" not in config:
        config = goyaml.load((REPO / f"stacks/Pulumi.{block.example}.yaml").read_bytes())["config"] | config
    write_files(block.page, tmp_path)
    checked(stackfile.parse(json.dumps({"config": config}).encode(), block.example, tmp_path))
    SCHEMA.validate({"config": config})


def test_the_readme_shows_a_real_report():
    """The one in pull-requests.md, which is compared with the command's output."""
    reports = {block.page.name: block.text for block in BLOCKS if block.text.startswith("kubeup: 1 stack")}
    assert reports.get("README.md") == reports["pull-requests.md"]


def commands(script):
    for line in script.replace("\\\n", "").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        for operator, group in groupby(words, lambda word: word and not word.strip("&|;<>()")):
            if not operator:
                program, *arguments = group
                yield program.rpartition("/")[2], arguments


def unknown_to_kubeup(arguments):
    command, context = main, click.Context(main, **main.context_settings)
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        name, *arguments = arguments
        if not (command := command.get_command(context, name)):
            return [name]
        context = click.Context(command, context, **command.context_settings)
    try:
        command.make_parser(context).parse_args(arguments)
    except click.UsageError as error:
        return [error.message]
    return []


@cache
def pulumi_help(*words):
    argv = ["env", "PULUMI_SKIP_UPDATE_CHECK=true", "pulumi", *words, "--help"]
    return subprocess.run(argv, capture_output=True, text=True).stdout


def unknown_to_pulumi(arguments):
    words = list(takewhile(lambda word: not word.startswith("-"), arguments))[:2]
    if words and f"\n  pulumi {words[0]}" not in pulumi_help(*words):
        return words
    flags = [word.partition("=")[0] for word in arguments if word.startswith("--")]
    return [flag for flag in flags if not re.search(rf" {flag}\b(?!-)", pulumi_help(*words))]


def unknown_to_make(arguments):
    targets = re.findall(r"^(\w+):", (REPO / "Makefile").read_text(), re.MULTILINE)
    return [word for word in arguments if "=" not in word and word not in targets]


def unknown(script):
    judges = {"kubeup": unknown_to_kubeup, "pulumi": unknown_to_pulumi, "make": unknown_to_make}
    return [word for program, rest in commands(script) if program in judges for word in judges[program](rest)]


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.language in ("sh", "bash")], ids=str)
def test_commands_and_options_exist(block):
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    assert unknown(block.text) == []


@pytest.mark.parametrize("name", main.list_commands(click.Context(main)))
def test_the_examples_in_help_exist(name):
    examples = main.get_command(click.Context(main), name).help.partition("Example")[2].partition("\n")[2]
    assert f"kubeup {name}" in examples
    assert unknown(examples) == []


@pytest.mark.parametrize(
    "line",
    ["kubeup chek", "cd x && venv/bin/kubeup secrets export --x", "pulumi upp", "pulumi up --ye", "make x"],
)
def test_a_wrong_command_is_noticed(line):
    assert unknown(line) != []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(path, anchor):
        target = page.parent / path if path else page
        if not (anchor and target.is_file()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        return anchor in [re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings]

    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(*link)] == []
