"""The preview workflow's scripts, run as GitHub runs them, with real gh against a stand-in API."""

import re

import pytest
import yaml

from kubeup.report.markdown import MARKER
from tests.lab import tools
from tests.lab.web import Response
from tests.report.repository import NO_CREDENTIALS, Repository

WORKFLOW = yaml.safe_load((tools.REPO / ".github/workflows/preview.yml").read_text())
STEPS = {step.get("name"): step for job in WORKFLOW["jobs"].values() for step in job["steps"]}
BOT = "github-actions[bot]"


def run_step(lab, name, **variables):
    literal = {key: value for key, value in STEPS[name]["env"].items() if "${{" not in value}
    return lab.run("bash", "-e", "-c", STEPS[name]["run"], env=literal | variables, check=False)


@pytest.mark.parametrize(("labelled", "code"), [("false", 3), ("true", 0)])
def test_a_forks_report_reaches_the_summary(lab, labelled, code):
    repository = Repository(lab, "gce-dev")
    lab.configure({"apiAccess": ["0.0.0.0/0"]}, "gce-dev")
    repository.commit()
    summary = lab.dir / "summary"
    runner = {"RUNNER_TEMP": str(lab.dir), "GITHUB_STEP_SUMMARY": str(summary)}
    assert run_step(lab, "Report", EXPOSURE=labelled, **runner, **NO_CREDENTIALS).returncode == code
    assert "Opens to the world" in summary.read_text()
    assert (lab.dir / "report.md").read_text() == summary.read_text()


class Comments:
    """GitHub's issue comments API, for pull request 7 of a/b."""

    def __init__(self, *comments):
        self.all = [{"id": n, "user": {"login": who}, "body": body} for n, (who, body) in enumerate(comments)]

    def __call__(self, request):
        if found := re.fullmatch(r"/repos/a/b/issues/comments/(\d+)", request.path):
            assert request.method == "PATCH"
            self.all[int(found[1])]["body"] = request.json()["body"]
            return Response({})
        assert request.path == "/repos/a/b/issues/7/comments"
        if request.method == "POST":
            self.all.append({"id": len(self.all), "user": {"login": BOT}, **request.json()})
            return Response({}, 201)
        page = int(request.query.get("page", 1))
        more = {"Link": f'<https://api.github.com{request.path}?page={page + 1}>; rel="next"'}
        return Response(self.all[(page - 1) * 100 : page * 100], 200, more if self.all[page * 100 :] else {})


def test_one_comment_is_kept_up_to_date(lab):
    others = [("someone", f"{MARKER} quoted"), *[(BOT, "another workflow")] * 120]
    comments = Comments(*others)
    lab.serve_https("198.51.100.90", ["api.github.com"], comments)
    (lab.dir / "bin/gh").symlink_to(tools.conda("gh", "gh=2.83.2") / "bin/gh")

    def comment():
        variables = {"GH_TOKEN": "x", "NUMBER": "7", "GITHUB_REPOSITORY": "a/b"}
        done = run_step(lab, "Keep one comment up to date", **variables)
        assert done.returncode == 0, done.output
        *earlier, ours = [(each["user"]["login"], each["body"]) for each in comments.all]
        assert earlier == others
        return ours[1]

    assert comment().startswith(f"{MARKER}\n## kubeup: no report")
    (lab.project / "report.md").write_text(report := f"{MARKER}\n`$(id)` {{owner}} é\n")
    assert comment() == report


def test_the_pull_requests_code_never_meets_a_token_that_writes():
    report, comment = WORKFLOW["jobs"]["report"], WORKFLOW["jobs"]["comment"]
    assert list(WORKFLOW[True]) == ["pull_request"]  # YAML 1.1 reads `on` as true
    assert report["permissions"] == {"contents": "read", "id-token": "write"}
    assert comment["permissions"] == {"pull-requests": "write"}
    assert "checkout" not in str(comment)
    assert all("env.LIVE &&" in use for use in re.findall(r"\$\{\{[^}]*secrets\.[^}]*", str(WORKFLOW)))
    assert not any("${{" in step.get("run", "") for step in STEPS.values())
