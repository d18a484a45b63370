"""The lab's project as a scratch git repository."""

from tests.lab.lab import Lab
from tests.lab.process import Result

NO_CREDENTIALS = {"PULUMI_BACKEND_URL": None, "PULUMI_CONFIG_PASSPHRASE": None}


class Repository:
    """Its branch `main` is the base, and `change` is checked out."""

    def __init__(self, lab: Lab, *keep: str) -> None:
        self.lab = lab
        for file in lab.project.glob("stacks/*"):
            if keep and file not in map(lab.stack_file, keep):
                file.unlink()
        (lab.project / ".gitignore").write_text("/venv\n__pycache__/\n")
        self.git("init", "--initial-branch=main")
        self.commit()
        self.git("switch", "--create", "change")

    def git(self, *arguments: str) -> str:
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        return self.lab.run("git", *identity, *arguments).stdout

    def commit(self) -> None:
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=edit")

    def merge(self) -> None:
        """Makes the work tree the base."""
        self.commit()
        self.git("branch", "--force", "main")

    def start_over(self) -> None:
        self.git("reset", "--hard", "main")
        self.git("clean", "-fd")

    def write(self, path: str, text: str) -> None:
        file = self.lab.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def report(self, *arguments: str, live: bool = False, **options) -> Result:
        options.setdefault("env", {} if live else NO_CREDENTIALS)
        return self.lab.kubeup("report", *arguments, check=False, **options)

    def stacks(self, *arguments: str, **options) -> tuple[int, dict]:
        """The exit code, and the JSON report on each stack against `main`."""
        done = self.report("--base=main", "--format=json", *arguments, **options)
        assert done.stdout, done.stderr
        return done.returncode, {stack["name"]: stack for stack in done.json()["stacks"]}
