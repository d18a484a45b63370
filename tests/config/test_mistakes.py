"""Each mistake is named with its key and its fix, and oversized files are refused."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.config import goyaml, stackfile
from kubeup.config.load import from_given, load
from kubeup.errors import ConfigError
from tests.lab.tools import REPO

GOOD = """\
config:
  gcp:project: example-project
  kubeup:topology: gce
  kubeup:kubernetes: 1.34.3
  kubeup:zones: [us-central1-a]
  kubeup:apiAccess: [203.0.113.0/24]
"""
EXAMPLES = sorted(REPO.glob("stacks/Pulumi.*.yaml"))
NOWHERE = Path("/nonexistent")


def loaded(text):
    return load(stackfile.parse(text.encode(), "dev", NOWHERE))


def refusal(text):
    with pytest.raises(ConfigError) as caught:
        loaded(text)
    return str(caught.value)


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("  kubeup:pool: {}", "kubeup:pool: unknown key; did you mean pools?"),
        ("  kubeup:pool:", "kubeup:pool: unknown key; did you mean pools?"),
        ("  kubup:pools: {}", "kubup:pools: unknown key; did you mean kubeup:pools?"),
        (
            "  masters: {machine_type: x}",
            "kubeup:masters.machine_type: unknown key; did you mean machineType?",
        ),
        ("  masters: {count:3}", "kubeup:masters.count: has no space after its colon; add one"),
        ("  masters: {count: three}", 'kubeup:masters.count: "three" is not a whole number; write one'),
        ("  masters: {count: true}", "kubeup:masters.count: true is not a number; write one"),
        ("  masters: [3]", "kubeup:masters: the value is not a map; write it as {key: value}"),
        ("  network: {pods: 10.1.2.3/16}", "is not the start of its range; write 10.1.0.0/16"),
        ("  pools: {a: {size: 1, labels: {v: 1.30}}}", "labels.v: 1.3 was read as a number or as true/false"),
        ("  pools: {a: {size: 1, labels: {v: 2024-01-02}}}", "was read as a date; put it in quotes"),
        ("  pools: {010: {size: 1}}", "line 7: Pulumi would rename the key 010; put it in quotes"),
        ("  zones: [us-east1-b]", "kubeup:zones: is set twice, with and without its prefix; keep one"),
        (
            "  mirror: {secure: v1:abc}",
            "kubeup:mirror: would be stored in plain state; set it without --secret",
        ),
        ("  release: !folder", "tags are not read; put a leading ! in quotes"),
        ("  a: &x 1\n  b: &x 2", "line 8: the anchor &x is set twice; rename one"),
        ("  pools:\n    a:\xa01\n    b: 2", "replace the no-break space"),
        ("```", "remove the Markdown fence"),
        ("\xa0\xa0kubeup:pools: {}", "is outside `config:`"),
        ("kubeup:pools: {}", "kubeup:pools: is outside `config:`, where Pulumi ignores it; indent it"),
        ("---\nconfig: {}", "Pulumi ignores all that follows `---`; remove that line"),
    ],
)
def test_the_message_names_the_key_and_the_fix(added, message):
    said = refusal(f"{GOOD}{added}\n")
    assert message in said
    assert len(said.splitlines()) == 1


def test_all_mistakes_come_together():
    said = refusal(GOOD.replace("1.34.3", "1.30").replace("zones", "zone") + "  private: maybe\n")
    keys = {line.split(": ")[0] for line in said.splitlines()}
    assert keys == {"kubeup:kubernetes", "kubeup:zone", "kubeup:zones", "kubeup:private"}


@pytest.mark.parametrize("text", ["", "# nothing\n", "[]", "config: text", "Config: {a: b}"])
def test_a_file_without_config(text):
    assert "has no `config:` map" in refusal(text)


@pytest.mark.parametrize("line", ["kubeup:keys:hunter2: x", "kubeup:keys: [hunter2", "masters: {x:hunter2}"])
def test_a_mistyped_secret_is_not_echoed(line):
    assert "hunter2" not in refusal(f"{GOOD}  {line}\n")


@pytest.mark.parametrize("name", ["Pulumi.dev.YAML", "Pulumi.dev.yml", "pulumi.dev.yaml"])
def test_a_file_that_pulumi_would_not_find(tmp_path, name):
    (tmp_path / name).write_text(GOOD)
    with pytest.raises(ConfigError, match=r"rename it to Pulumi\.dev\.yaml"):
        stackfile.read(tmp_path / name)


def test_a_trailing_document_marker_is_harmless():
    assert loaded(GOOD + "---\n") == loaded(GOOD)


def _doubling(seed, times):
    return f"a0: &a0 {seed}\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(times))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (goyaml.MAX_BYTES + 1), "larger than 8 MiB"),
        (_doubling("x", 64), "1,000,000 values"),
        (_doubling("x" * 2**20, 12), "1,000,000 values"),
        ("a: &a [*a]", "1,000,000 values"),
        ("- " * 100_000, "100 levels"),
    ],
    ids=["bytes", "aliases", "aliases of long text", "endless", "depth"],
)
def test_limits(text, limit):
    assert limit in refusal(text)


def test_an_endless_file_is_refused():
    with pytest.raises(ConfigError, match="larger than 8 MiB"):
        stackfile.read(Path("/dev/zero"))


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_saved_settings_read_back_the_same(file):
    first = load(stackfile.read(file))
    assert from_given(first.given(), REPO).understood() == first.understood()


_DAMAGE = [
    "",
    ":",
    ": ",
    "\n",
    "  ",
    "- ",
    "[",
    "{}",
    "[]",
    "~",
    "&a ",
    "*a",
    "<<: ",
    "? ",
    "!!int ",
    "0",
    "'",
    "é",
]


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(EXAMPLES), st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(file, data):
    text = file.read_text()
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.sampled_from(range(len(text))))
        text = text[:at] + data.draw(st.sampled_from(_DAMAGE)) + text[at + data.draw(st.integers(0, 12)) :]
    try:
        assert loaded(text).topology in file.name
    except ConfigError as error:
        assert error.mistakes
