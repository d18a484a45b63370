"""`kubeup check` and the real engine read a stack file alike."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.config import goyaml, stackfile
from kubeup.config.load import load
from kubeup.errors import ConfigError
from tests.config.test_mistakes import GOOD

CLEAN = (
    GOOD
    + """\
  kubeup:masters: {count: 3, diskType: pd-ssd}
  kubeup:pools:
    web: {size: 8, spot: true, labels: {gpu: "no"}}
    batch: {size: 2, spot: true, labels: {gpu: "no"}}
"""
)
ANCHORED = CLEAN.replace("web: {", "web: &web {").replace(
    'batch: {size: 2, spot: true, labels: {gpu: "no"}}', "batch: {size: 2, <<: *web}"
)
TYPED = (
    CLEAN.replace("1.34.3", "v1.34.3")
    .replace("gce", "' GCE '")
    .replace("pd-ssd", "PD-SSD")
    .replace("count: 3", 'count: "3"')
    .replace("size: 8", "size: 010")
    .replace('"no"', "no")
    .replace("spot: true", "spot: yes")
    .replace("kubeup:zones", "zones")
)
SAVED = {
    "crlf and bom": (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
    "utf-16": (CLEAN, "utf-16"),
    "comments": ("# é\n---\n" + CLEAN.replace("\n", "  # note: x\n\n") + "  kubeup:private:\n", "utf-8"),
    "anchors and merges": (ANCHORED, "utf-8"),
    "as typed": (TYPED, "utf-8"),
}
SCALARS = """
no yes on y True TRUE ~ null 010 08 00 -010 09.5 0x1F 0x_1 +0x1 0o17 0b11 0x 1_000 0_ _1 1.30 1.0 1. .5 ._5 +1
-0 1e3 1e20 1e21 1e-7 0.00001 1e300 1e999 12345678e9 9223372036854775807 123456789012345678901234 10:20:30
2024-01-02 2024-1-2 2024-13-45 2024-01-02T10:20:30+02:00 2024-01-02t10:20:30.50Z 1.34.3 192.0.2.1 802.3ad = <<
é '**********' "010" '' a#b
""".split()  # noqa: SIM905


def assert_alike(engine, scalars):
    engine.write(
        "config:\n"
        + "".join(f"  top{n}: {text}\n  in{n}:\n    key: {text}\n" for n, text in enumerate(scalars))
    )
    ours, theirs = stackfile.read(engine.file), engine.read()
    assert ours.secret_keys == theirs.secret_keys == set()

    def read(raw):
        return [
            (text, raw.values[f"kubeup:top{n}"], repr(json.loads(raw.values[f"kubeup:in{n}"])))
            for n, text in enumerate(scalars)
        ]

    assert read(ours) == read(theirs)


@pytest.mark.parametrize("variant", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_settings(engine, variant):
    engine.write(*SAVED[variant])
    clean = load(stackfile.parse(CLEAN.encode(), "dev", engine.root)).understood()
    assert (clean["pools"]["web"]["size"], clean["pools"]["batch"]["labels"]) == (8, {"gpu": "no"})
    assert load(stackfile.read(engine.file)).understood() == clean
    assert load(engine.read()).understood() == clean


def test_awkward_scalars(engine):
    assert_alike(engine, [*SCALARS, "", "2024-01-02 10:20:30", "!!str 010", "!!int '5'"])


_LOOKALIKES = st.one_of(
    st.text("0123456789_.-+:exobE", min_size=1, max_size=7),
    st.from_regex(r"[-+]?[0-9]{0,24}(\.[0-9]{0,9})?([eE][-+]?[0-9]{1,3})?", fullmatch=True),
    st.from_regex(
        r"20[0-9]{2}-[01]?[0-9]-[0-3]?[0-9]([T ][0-2]?[0-9]:[0-6]?[0-9]:[0-5][0-9]Z?)?", fullmatch=True
    ),
)


def test_generated_scalars(engine):
    accepted = set()

    @settings(max_examples=1500, derandomize=True, deadline=None, database=None)
    @given(_LOOKALIKES)
    def collect(text):
        with suppress(ConfigError):
            goyaml.load(f"key: {text}\n".encode())
            accepted.add(text)

    collect()  # first, so that one run of the engine judges them all
    assert len(accepted) > 800
    assert_alike(engine, sorted(accepted))


def test_values_from_the_project_file(engine):
    engine.set_project(
        "config:\n  gcp:project: shared\n  zones: [a]\n  kubeup:pools: {value: {a: {size: 1, spot: true}}}\n"
        "  masters: {value: {count: 3}}\n  mirror: {type: string, default: here}\n"
    )
    engine.write("config:\n  kubeup:pools: {a: {size: 2}}\n")
    ours, theirs = (
        {key: text.replace(" ", "") for key, text in raw.values.items()}
        for raw in (stackfile.read(engine.file), engine.read())
    )
    assert ours == theirs
    assert (ours["gcp:project"], ours["kubeup:pools"]) == ("shared", '{"a":{"size":2}}')


def test_secrets_are_the_same_keys_and_masked(engine):
    engine.write("config:\n  kubeup:plain: {secure: 1}\n")
    engine.pulumi("config", "set", "--secret", "top", "hunter2").check_returncode()
    engine.pulumi("config", "set", "--secret", "--path", "outer.inner", "hunter2").check_returncode()
    ours = stackfile.read(engine.file)
    assert ours.secret_keys == engine.read().secret_keys == {"kubeup:top", "kubeup:outer"}
    assert set(ours.ciphertexts) == {"kubeup:top", "kubeup:outer.inner"}
    assert "v1:" not in str(ours.values)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("  a: 1\n  a: 2\n", "line 3: a is set twice"),
        ("\ta: 1\n", "use spaces, not tabs"),
        ("  a: .inf\n", "put the value in quotes"),
        ("  kubeup:a:b: 1\n", "kubeup:a: has a colon too many"),
        ("  a: *b\n", "no anchor of this name"),
        ("  a: é\n", "save it as UTF-8"),
    ],
)
def test_what_the_engine_refuses_is_refused_with_its_cause(engine, lines, cause):
    engine.write(f"config:\n{lines}", "cp1252")
    assert engine.read() is None
    with pytest.raises(ConfigError, match=cause):
        stackfile.read(engine.file)
