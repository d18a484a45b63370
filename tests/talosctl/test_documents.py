"""Our own handling of machine configs, against talosctl's."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.talosctl import cli, documents, machineconfig, releases
from kubeup.talosctl.keys import Keys


@pytest.fixture(scope="module")
def base():
    template = machineconfig.template(Keys.throwaway(), "test", "worker", "v1.11")
    return machineconfig.filled(
        template, endpoint="https://[2001:db8::]:6443", kubernetes="1.34.3", installer="i:v1.11.5"
    )


def normal(config):
    return documents.parse(machineconfig.patched(config, ["machine: {}"]))


TEXT = st.sampled_from(
    ["1e3", "0o7", "no", "null", "~", "010", "a: b", "# c", "x\ny\n", " pad ", "é"]
) | st.text("abc-.:'\"", min_size=1)
DEVICE = st.fixed_dictionaries(
    {"interface": st.sampled_from(["eth0", "eth1"])},
    optional={
        "mtu": st.integers(1280, 9000),
        "addresses": st.lists(st.sampled_from(["192.0.2.1/24", "::2/64"]), min_size=1),
    },
)
NETWORK = st.fixed_dictionaries(
    {"interfaces": st.lists(DEVICE, min_size=1, max_size=1)},
    optional={"nameservers": st.just(["192.0.2.53"]), "hostname": TEXT},
)
PATCH = st.fixed_dictionaries(
    {"network": NETWORK}, optional={"nodeLabels": st.dictionaries(st.sampled_from("ab"), TEXT, min_size=1)}
)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(PATCH, PATCH)
def test_merging_gives_what_talosctl_gives(base, first, second):
    texts = [json.dumps({"machine": patch}, indent=1) for patch in (first, second)]
    patched = documents.parse(machineconfig.patched(base, texts[:1]))
    ours = documents.dump(documents.merge(patched, [{"machine": second}]))
    assert normal(ours) == normal(machineconfig.patched(base, texts))


def test_scalars_pass_through_as_written():
    text = 'a: 0o644\nb: "0o644"\nc: no\nd: "no"\ne: 1e3\nf: "1e3"\ng: null\nh: ""\n'
    assert documents.dump(documents.parse(text)).replace("'", '"') == text


@pytest.mark.parametrize("config_format", releases.FORMATS)
def test_a_filled_template_is_what_talosctl_generates(config_format):
    keys, endpoint = Keys.throwaway(), "https://k8s.example.com:443"
    template = machineconfig.template(keys, "test", "controlplane", config_format)
    direct, _ = cli.run(
        *(
            "gen",
            "config",
            "test",
            endpoint,
            "--with-secrets",
            cli.Piped(keys.text),
            "--talos-version",
            config_format,
        ),
        *(
            "--kubernetes-version=1.31.4",
            "--install-image=i:v1",
            "--with-docs=false",
            "--with-examples=false",
            "-t",
            "controlplane",
            "-o",
            "-",
        ),
    )
    filled = machineconfig.filled(template, endpoint=endpoint, kubernetes="1.31.4", installer="i:v1")
    assert documents.parse(filled) == documents.parse(direct)


def test_a_patch_larger_than_a_pipe_arrives_whole(base):
    value = "x" * 500_000
    assert value in machineconfig.patched(base, [f"machine: {{env: {{A: {value}}}}}"])
