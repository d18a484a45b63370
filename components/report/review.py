"""Puts a report together: chooses the stacks and the base, and previews side by side."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubeup.errors import KubeupError
from kubeup.report import live
from kubeup.report.base import Base
from kubeup.report.model import Report
from kubeup.report.project import Project
from kubeup.report.stack import review_stack


def _base(root: Path, ref: str | None, scratch: Path) -> Base | None:
    try:
        return Base(root, ref or "HEAD", scratch)
    except KubeupError:
        if ref:
            raise
        return None


def _backend(root: Path, see_live: bool | None) -> tuple[dict[str, str] | None, str]:
    """The backend's stacks, or None and the reason."""
    try:
        return (None, "") if see_live is False else (live.backend_stacks(root), "")
    except KubeupError as error:
        reason = live.without_logins(str(error))
        if see_live:
            raise KubeupError(f"--live needs a login to the backend. {reason}") from None
        return None, "" if "PULUMI_ACCESS_TOKEN" in reason or "not on PATH" in reason else reason


def _offline_notes(project: Project, reason: str) -> list[str]:
    if not project.base:
        notes = [
            "Live state was not seen, and there is no commit to compare with: each stack is shown as new."
        ]
    else:
        notes = [
            f"Live state was not seen: this compares the stack files with commit {project.base.commit[:7]}."
        ]
    if project.program_changed():
        notes.append("The program changed too. Only a preview with credentials shows what that does.")
    return notes + [f"The backend could not be read: {reason}"] * bool(reason)


def review(
    root: Path,
    wanted: Sequence[str],
    ref: str | None,
    see_live: bool | None,
    allowed: Sequence[str],
    jobs: int,
) -> Report:
    """`see_live` None uses the backend if there is a login. Without `ref`, the base is HEAD."""
    root = root.resolve()
    with tempfile.TemporaryDirectory(prefix="kubeup-report-") as scratch, ThreadPoolExecutor(jobs) as pool:
        asking = pool.submit(_backend, root, see_live)
        project = Project(root, _base(root, ref, Path(scratch).resolve()))
        stacks = (
            project.named(wanted) if wanted else project.affected() if ref else [*project.stacks.values()]
        )
        known, reason = asking.result()
        observing = {
            stack.name: pool.submit(live.observe, known[stack.name], root, stack.file)
            for stack in stacks
            if known and stack.name in known
        }
        try:
            reports = [
                review_stack(project, stack, observing.get(stack.name), known is not None, bool(see_live))
                for stack in stacks
            ]
        finally:
            pool.shutdown(cancel_futures=True)  # after Ctrl-C, start no more previews
        notes = _offline_notes(project, reason) if known is None and stacks else []
    reports.sort(key=lambda each: (not each.hazards, not each.broken, each.status == "unchanged", each.name))
    return Report(reports, notes, sorted(set(allowed)))
