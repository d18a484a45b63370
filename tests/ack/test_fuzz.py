"""The parsers that we wrote, on damaged input and under limits on processor time and memory."""

import random
import re
import subprocess
import sys
from pathlib import Path

from kubeup.ack import script
from tests.ack.fuzz import mutated

NODE_INFO = "callback_url=http://x/?a=b\r\ntoken=abcdef.0123456789abcdef\nbootstrap_token=no\ncluster_dns=\n"
READER = """
ulimit -t 60 -v 200000
source "$1/discover.sh"
for file in "$2"/*.in; do
  parse_node_info < "$file"
  for key in "${!INFO[@]}"; do printf '%s=%s\\n' "$key" "${INFO[$key]}"; done > "${file%.in}.out"
done
"""


def test_the_attach_command():
    accepted = subprocess.check_output([sys.executable, "-m", "tests.ack.fuzz", "3000"], text=True)
    assert 100 < int(accepted) < 2900


def test_node_info(tmp_path):
    chance = random.Random(1)
    pieces = [
        *"=\n\r \t\0'\"\\[]*é",
        "$(touch ran)",
        "`touch ran`",
        "\nx[$(touch ran)]=1\n",
        "\ntoken=",
        "\n@=",
    ]
    texts = [NODE_INFO, "a" * 5_000_000, "a=b\n" * 1_000_000, "a=" + " " * 65_000 + "x"]
    texts += [mutated(chance, NODE_INFO, pieces) for _ in range(200)]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.in").write_bytes(text.encode())
    host = Path(script.__file__).with_name("host")
    subprocess.run(["bash", "-ec", READER, "-", host, tmp_path], cwd=tmp_path, check=True)

    assert not (tmp_path / "ran").exists()
    for number, text in enumerate(texts):
        lines = text.encode()[:65536].replace(b"\0", b"").split(b"\n")
        pairs = (re.fullmatch(rb"\s*([A-Za-z_]{1,64})=([!-~]*+)\s*", line) for line in lines)
        found = dict(line.split(b"=", 1) for line in (tmp_path / f"{number}.out").read_bytes().splitlines())
        assert found == dict(pair.groups() for pair in pairs if pair), text[:200]
    assert b"callback_url=http://x/?a=b\n" in (tmp_path / "0.out").read_bytes()
