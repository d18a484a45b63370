"""How host/attach.sh gets onto a host and is called there."""

import io
import shlex
import tarfile
from functools import cache
from pathlib import Path

LOG = "/var/log/ack-deploy.log"
_FOLDER = "/run/kubeup-ack"
_SCRIPT = f"{_FOLDER}/attach.sh"

# File by file, so that a job which is just starting never reads half of one.
UPLOAD = (
    f"umask 077 && mkdir -p {_FOLDER} && new=$(mktemp -d {_FOLDER}/new.XXXXXX) && "
    f'tar -xmf - -C "$new" && mv -f "$new"/*.sh {_FOLDER} && rmdir "$new"'
)
# A reboot empties the folder. The step that waits then starts the job.
START = f"[ ! -e {_SCRIPT} ] || bash {_SCRIPT} start"


def call(*words: str) -> str:
    return shlex.join(["bash", _SCRIPT, *words])


def as_root(user: str, code: str) -> str:
    return shlex.join([*([] if user == "root" else ["sudo", "-n"]), "bash", "-c", code])


@cache
def archive() -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for file in sorted(Path(__file__).with_name("host").glob("*.sh")):
            content = file.read_text().encode()  # as text, in case git checked it out with CRLF
            entry = tarfile.TarInfo(file.name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
