import json
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.errors import ConfigError
from kubeup.kube import manifests

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
SECRET = HEAD.replace("ConfigMap", "Secret")
TYPED = """no Yes y N ON off true ~ null 0644 0o644 0x1F 0b11 09 -0 +5 1_000 1.0 1.30 .5 5. 1e3 1E-2 10:20:30
2026-01-02 2026-01-02T03:04:05Z = 1.2.3 100m 1Gi 0.0.0.0/0 "no" '0644' 12345678901234567 1e 0x tRue"""


def read(root, files, entries=None):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return manifests.read(root, entries or list(files))


def test_values_mean_what_they_mean_to_kubectl():
    text = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec:\n  base: &base {a: 1, b: 1}\n"
    text += "  merged: {<<: *base, b: 2}\n  keys: {9000: a, on: b}\n  values:\n"
    text += "".join(f"  - {value}\n" for value in TYPED.split())
    argv = ["kubectl", "patch", "--local", "--filename=-", "--type=merge", "--patch={}", "--output=json"]
    theirs = subprocess.run([*argv, "--kubeconfig=/dev/null"], input=text, text=True, capture_output=True)
    ours = manifests.parse(text.encode())[0]
    assert json.dumps(ours, sort_keys=True) == json.dumps(json.loads(theirs.stdout), sort_keys=True)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"# note\n---\n---\n{text}---\n# nothing\n".encode(),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode("utf-8-sig"),
        lambda text: yaml.dump({"kind": "List", "items": [yaml.safe_load(text)]}).encode(),
    ],
)
def test_the_way_a_file_was_saved_changes_nothing(saved):
    text = HEAD + "data:\n  script: |\n    one \N{ROCKET}\n    two\n"
    assert manifests.parse(saved(text)) == (yaml.safe_load(text),)


def test_a_folder_gives_its_manifests_once_and_in_order(tmp_path):
    names = {"k/b.YML": "b", "k/a/deep.yaml": "a", "k/.hidden/c.yaml": "c", "k/README.md": "d"}
    files = {path: HEAD.replace("name: a", f"name: {name}") for path, name in names.items()}
    found = read(tmp_path, files, ["k", "./k/b.YML"])
    assert [item["metadata"]["name"] for item in found] == ["a", "b"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "\tdata: {}", "not valid YAML at line 5"),
        (HEAD + "data: {{ .Values }}", "render templates first"),
        ('{"kind": }', "not valid JSON at line 1"),
        (b"name: caf\xe9", "not UTF-8"),
        ("- a", "not a Kubernetes object"),
        (HEAD + "---\nreplicas: 3", r"\(number 2\) with no valid apiVersion"),
        (HEAD.replace("name: a", "generateName: a"), "no valid metadata.name"),
        (HEAD.replace("name: a", "name: ../b"), "no valid metadata.name"),
        (HEAD + "  namespace: a/b", "no valid metadata.namespace"),
        (f"{HEAD}---\n{HEAD}  namespace: default", "repeats ConfigMap a of m.yaml"),
        (SECRET + "stringData: {password: !hunter2 }", "line 5: put quotes around a leading !"),
        (SECRET + "stringData: {password: !!int hunter2}", "remove the tag"),
        (SECRET + "stringData: {pin: 1234}", "stringData.pin of Secret a, which is not text"),
        (SECRET + "data: {password: hunter2}", "not base64; move it to stringData"),
        (BOMB, "expands to over"),
        ("a: &a [*a]", "expands to over"),
        ("[" * 100_000, "levels|depth"),
        (HEAD + "  annotations: [a]", "annotations are no map"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_broken_file_is_named_and_not_quoted(tmp_path, content, message):
    with pytest.raises(ConfigError, match=f"^kubeup:manifests: m.yaml .*({message})") as error:
        read(tmp_path, {"m.yaml": content})
    assert "hunter2" not in str(error.value)


def test_every_bad_entry_is_reported_together(tmp_path):
    entries = ["absent.yaml", "https://example.com/a.yaml", str(tmp_path / "a.yaml"), "notes", "base"]
    with pytest.raises(ConfigError) as error:
        read(tmp_path, {"a.yaml": HEAD, "notes/a.txt": "", "base/kustomization.yaml": ""}, entries)
    reasons = ("does not exist", "is a URL", "relative to the project", "holds no", "kubectl kustomize")
    for (_, text), entry, reason in zip(error.value.mistakes, entries, reasons, strict=True):
        assert text.startswith(entry)
        assert reason in text


def test_too_many_objects_are_refused(tmp_path):
    documents = [HEAD.replace("name: a", f"name: a{n}") for n in range(manifests.MAX_OBJECTS + 1)]
    assert len(read(tmp_path, {"m.yaml": "---\n".join(documents[1:])})) == 4000
    with pytest.raises(ConfigError, match="more than 4,000 objects"):
        read(tmp_path, {"m.yaml": "---\n".join(documents)})


_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(_values)
def test_quoted_text_stays_text(value):
    item = {**yaml.safe_load(HEAD), "spec": value}
    assert manifests.parse(yaml.dump(item, default_style='"').encode()) == (item,)
