import json
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeup.ack.command import MAX_LENGTH, BadCommand, parse
from tests.ack.samples import CLUSTER, COMMAND, REGION, TOKEN, URL

FULL = f"{COMMAND} --cms-enabled --labels a=b,c=d --brand-new 'two words' --node-config eyJhIjoxfQ=="
WORDS = ["--openapi-token", TOKEN, "--cms-enabled", "--labels", "a=b,c=d", "--brand-new", "two words"]
BOOTSTRAP = "--token abcdef.0123456789abcdef --endpoint 10.0.0.1:6443 --cluster-dns 172.21.0.10"
PIPE = f"curl {URL} | bash -s --"


def words(text):
    return parse(text, REGION, CLUSTER).words()


@pytest.mark.parametrize(
    "text",
    [
        FULL,
        f"\ufeff  {FULL} \r\n",
        json.dumps(FULL),
        json.dumps(FULL + "\r\n").replace("=", "\\u003d"),
        FULL.replace(" --", " \\\r\n\t--"),
        FULL.replace(" | bash", "|sudo bash").replace("curl", "curl -fsSL"),
        FULL.replace(TOKEN, f'"{TOKEN}"'),
    ],
)
def test_a_command_reads_the_same_however_it_was_copied(text):
    assert words(text) == [*WORDS, "--node-config", "eyJhIjoxfQ=="]


def test_a_bootstrap_token_is_the_other_way_in():
    assert words(f"{PIPE} {BOOTSTRAP}") == BOOTSTRAP.split()


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (f"curl {URL}", "cut short"),
        (f"curl {URL} | bash", "bash -s --"),
        (PIPE, "needs --openapi-token"),
        (f"{PIPE} --openapi-token", "--openapi-token has no value"),
        (f"{PIPE} --openapi-token ****", "masked"),
        (f"{COMMAND} --runtime --cms-enabled", "--runtime has no value"),
        (f"{COMMAND} --labels 'a=b", "inside a quote"),
        (f'{COMMAND} --labels "a=b', "inside a quote"),
        (f"{COMMAND} \\", "cut short"),
        (f'"{COMMAND}', "outer quotes"),
        (f"{COMMAND} --node-config eyJhIjox", "--node-config that is cut short"),
        (f"{PIPE} {BOOTSTRAP}".replace("cdef --end", " --end"), "--token that is masked or cut short"),
        (f"{PIPE} --token abcdef.0123456789abcdef", "--endpoint and --cluster-dns"),
        (f"bash -s -- --openapi-token {TOKEN} | cat", "does not start with"),
        (f"wget http://x/edgeadm -O edgeadm; ./edgeadm join --openapi-token={TOKEN}", "Edge cluster"),
        (COMMAND.replace(REGION, "cn-beijing"), "region other than cn-hangzhou"),
        (f"{COMMAND} --region-id cn-beijing", "region other than"),
        (f"{COMMAND} --cluster-id c999", "cluster other than"),
        (f"{COMMAND} --openapi-token {TOKEN}1", "twice"),
        (f"{COMMAND} --token={TOKEN}", "two words"),
        (f"{COMMAND} --ess=true", "two words"),
        (f"{COMMAND} --is-lingjun-node false", "other than true"),
        (f"{COMMAND}\nreboot", "line break"),
        (COMMAND.replace(" --openapi", "\u00a0--openapi"), "invisible"),
        (f"{COMMAND} \0", "invisible"),
        pytest.param(COMMAND + " x" * MAX_LENGTH, "longer than", id="too long"),
        *(
            (f"{COMMAND} {more}", "shell syntax")
            for more in ("; ls", "&& ls", "| tee x", "> x", "&", "$(ls)", "`ls`", '"$(ls)"', "$HOME", "<(ls)")
        ),
    ],
)
def test_a_bad_command_is_refused_without_quoting_it(text, says):
    with pytest.raises(BadCommand) as refusal:
        words(text)
    assert says in str(refusal.value)
    assert TOKEN not in str(refusal.value)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(st.sampled_from("a-'\"\\$`|;&*() é"), max_size=8), max_size=4))
def test_quoted_text_stays_text(values):
    assert words(f"{COMMAND} {shlex.join(values)}")[2:] == values


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("ab'\"\\$|; ="), max_size=10))
def test_what_is_accepted_is_split_as_bash_splits_it(tail):
    try:
        ours = words(f"{COMMAND} {tail} end")[2:]
    except BadCommand:
        return
    printed = subprocess.check_output(["bash", "--noprofile", "-c", f"printf '%s\\0' {tail} end"], text=True)
    assert ours == printed.split("\0")[:-1]
