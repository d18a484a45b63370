"""The stand-in command plugin, under the real engine."""

import asyncio
from threading import Event, Thread

import asyncssh
import pytest

from tests.lab.plugins.command import CONNECTION_DEFAULTS
from tests.lab.plugins.remote import Remote
from tests.lab.plugins.streams import Streams
from tests.lab.plugins.wire import FailedError

PROGRAM = """
import pulumi
from pulumi_command import local
config = pulumi.Config()
step = local.Command(
    "step",
    create="echo made $(cat) $WORD; echo live >&2",
    update=config.get("update") or 'echo "after $PULUMI_COMMAND_STDOUT"',
    delete="cat > deleted",
    stdin="input",
    environment={"WORD": config.require("word")},
    triggers=[config.get("trigger") or ""],
)
pulumi.export("out", step.stdout)
"""


def test_local_command_lifecycle(lab):
    lab.write_program(PROGRAM)
    lab.configure({"word": "one"}, "test")
    lab.select("test")
    assert "live" in lab.up().stdout
    lab.configure({"word": "two"})
    lab.up()
    assert lab.outputs() == {"out": "after made input one"}
    lab.configure({"update": 'echo "no" >&2; exit 3'})
    failure = lab.up(check=False).stdout
    assert r'exit status 3: running "echo \"no\" >&2; exit 3":' in failure
    lab.configure({"trigger": "new"})
    assert lab.changes() == {"Command:step": "replace"}
    lab.destroy()
    assert (lab.project / "deleted").read_text() == "input"


def test_ctrl_c_kills_the_running_command(lab):
    lab.write_program(
        "from pulumi_command import local\nlocal.Command('wait', create='echo waiting; exec sleep 600')"
    )
    lab.select("test")
    job = lab.start("pulumi", "up", "--yes", "--skip-preview")
    job.wait_for("waiting")
    job.interrupt()
    assert "signal: killed" in job.wait(check=False).output


HOST_KEY, USER_KEY = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))


class Sshd(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return password == "right"

    def connection_requested(self, dest_host, dest_port, orig_host, orig_port):
        return dest_host == "127.0.0.1"


@pytest.fixture(scope="module")
def ssh():
    """Runs a command through a loopback server that echoes its input and exits with the command as status."""

    async def echo(process):
        process.stdout.write(await process.stdin.read())
        process.exit(int(process.command))

    async def listen():
        keys = asyncssh.import_authorized_keys(USER_KEY.export_public_key().decode())
        options = {"server_host_keys": [HOST_KEY], "authorized_client_keys": keys, "process_factory": echo}
        return await asyncssh.create_server(Sshd, "127.0.0.1", 0, **options)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    Thread(target=loop.run_forever, daemon=True).start()
    address = CONNECTION_DEFAULTS | {"host": "127.0.0.1", "port": server.get_port(), "dialErrorLimit": 1}

    def run(command="0", proxy=None, **connection):
        connection = address | connection | ({"proxy": address | proxy} if proxy else {})
        streams = Streams(command, "none", print)
        return streams.finish(
            asyncio.run(Remote(connection, Event(), print).run(command, "hello\n", {}, {}, streams))
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        yield run
    loop.call_soon_threadsafe(server.close)


@pytest.mark.parametrize(
    "connection",
    [
        {"password": "right", "hostKey": HOST_KEY.export_public_key().decode()},
        {"privateKey": USER_KEY.export_private_key().decode()},
        {"password": "right", "proxy": {"password": "right"}},
    ],
    ids=["password", "key", "proxy"],
)
def test_remote_logins(ssh, connection):
    assert ssh(**connection) == {"stdout": "hello", "stderr": ""}


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ({"password": "right", "command": "4"}, 'Process exited with status 4: running "4":\nhello'),
        ({"password": "wrong"}, "after 2 failed attempts: .*unable to authenticate"),
        ({"password": "right", "hostKey": USER_KEY.export_public_key().decode()}, "host key mismatch"),
        ({"password": "right", "proxy": {"password": "wrong"}}, "^proxy: after 2"),
        ({"password": "right", "agentSocketPath": "/nonexistent"}, "dial unix"),
        ({"privateKey": ""}, "no key found"),
    ],
    ids=["status", "password", "host key", "proxy", "dead agent", "empty key"],
)
def test_remote_failures(ssh, connection, message):
    with pytest.raises(FailedError, match=message):
        ssh(**connection)
