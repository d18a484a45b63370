"""Finds out what a change does to each stack, from live state if it can be seen."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from kubeup.cli.check import checked
from kubeup.config import stackfile
from kubeup.config.load import Settings, from_given, load
from kubeup.errors import ConfigError, KubeupError
from kubeup.report import compare, live, sources
from kubeup.report.base import Base
from kubeup.report.live import Observation
from kubeup.report.model import Hazard, Report, SettingChange, StackReport
from kubeup.report.project import Project, Versions
from kubeup.step import identity


def _before(
    project: Project, stack: Versions, seen: Observation | None, report: StackReport
) -> Settings | None:
    """What the cluster is now, as far as can be known. Raises ConfigError if that is unknown."""
    if seen and not seen.exists:
        return None
    if seen and (applied := seen.saved.get(identity.APPLIED)):
        if project.base:
            project.base.copy(sources.paths_in(applied.settings, project.root))
        with suppress(ConfigError):
            return from_given(applied.settings, project.base_root)
        report.notes.append(
            "The settings of the last `up` no longer validate, so effects are against the base."
        )
    elif seen:
        report.notes.append("No `up` has finished on this stack, so effects are against the base.")
    if project.base and stack.base_file:
        project.base.copy(project.named_files(stack.base_raw))
        return load(stack.base_raw or stackfile.read(stack.base_file, project.base_root))
    return None


def _refusals(
    report: StackReport, old: Settings | None, new: Settings, seen: Observation | None
) -> list[tuple[str, str]]:
    by_settings = compare.refusals(old, new) if old else []
    if not (seen and seen.planned):
        return by_settings
    by_guards = list(live.refusals(seen))
    if by_guards and not by_settings and identity.APPLIED in seen.saved:
        # This goes back from an `up` that failed. The guard will decide by how far that one came.
        report.notes += [
            f"An unfinished `up` may make this impossible. {ConfigError([why])}" for why in by_guards
        ]
        return []
    return by_guards


def _describe(report: StackReport, old: Settings | None, new: Settings, seen: Observation | None) -> None:
    report.settings[:0] = compare.settings(old, new)
    if refused := _refusals(report, old, new, seen):
        report.status, report.problems = "refused", str(ConfigError(refused)).splitlines()
        return
    report.effects, report.rendered = compare.effects(old, new), compare.rendered(old, new)
    report.hazards += compare.hazards(report.effects)
    changed = report.settings or report.effects or report.rendered
    report.status = "new" if old is None else "changed" if changed else "unchanged"


def _add_preview(report: StackReport, seen: Observation) -> None:
    report.resources = live.resources(seen.planned)
    if report.status != "refused":
        report.hazards += live.hazards(seen.planned)
    if seen.errors:
        report.status = "refused" if report.status == "refused" else "failed"
        report.problems += seen.errors
    elif not report.resources and report.status == "changed":  # applied before it was merged
        report.status, report.settings, report.effects = "unchanged", [], []
        report.hazards, report.rendered = [], []
    elif report.resources and report.status == "unchanged":
        report.status = "changed"
        report.notes.append(
            "The settings are those of the last `up`. Resources change because of the program, a secret,"
            " a file that the stack names, an unfinished `up`, or credentials due for renewal."
        )


def _describe_removal(report: StackReport, gone: bool) -> None:
    report.status = "removed"
    if not gone:
        fate = "the cluster keeps running" if report.live else "a cluster that is up keeps running"
        advice = "restore the file and run `pulumi destroy` first"
        report.hazards.append(Hazard("orphan", "stack file", f"deleted, but {fate}; {advice}"))


def _examine(
    project: Project, stack: Versions, file: Path, seen: Observation | None, report: StackReport
) -> None:
    try:
        raw = stack.raw or stackfile.read(file, project.root)
        new = checked(raw)
    except ConfigError as error:
        report.status, report.problems = "invalid", str(error).splitlines()
        return
    if stack.base_raw:
        report.settings += compare.hidden_settings(stack.base_raw, raw, new)
    report.settings += [SettingChange(path, None, "(content edited)") for path in project.edited_files(stack)]
    try:
        old = _before(project, stack, seen, report)
    except ConfigError:
        report.status = "changed"
        report.notes.append("The base's version is invalid, so effects, and any loss of data, are unknown.")
        report.hazards += compare.hazards(compare.effects(None, new))
    else:
        _describe(report, old, new, seen)
    if seen:
        _add_preview(report, seen)


def _review_stack(
    project: Project,
    stack: Versions,
    observing: "Future[Observation] | None",
    logged_in: bool,
    must_see: bool,
) -> StackReport:
    report, seen = StackReport(stack.name), None
    try:
        try:
            seen = observing.result() if observing else None
        except KubeupError as error:
            if must_see:
                raise
            report.notes.append(f"Live state was not seen: {live.without_logins(str(error))}")
        report.live = seen is not None
        absent = logged_in and not observing
        if stack.file:
            if absent:
                report.notes.append("Live state was not seen: the backend has no stack of this name.")
            _examine(project, stack, stack.file, seen, report)
        else:
            _describe_removal(report, gone=absent or bool(seen and not seen.exists))
    except Exception as error:  # one stack's trouble must not hide what happens to the others
        said = str(error) if isinstance(error, KubeupError) else f"a fault in kubeup: {error!r}"
        report.status, report.problems = "failed", live.without_logins(said).splitlines()
    return report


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
                _review_stack(project, stack, observing.get(stack.name), known is not None, bool(see_live))
                for stack in stacks
            ]
        finally:
            pool.shutdown(cancel_futures=True)  # after Ctrl-C, start no more previews
        notes = _offline_notes(project, reason) if known is None and stacks else []
    reports.sort(key=lambda each: (not each.hazards, not each.broken, each.status == "unchanged", each.name))
    return Report(reports, notes, sorted(set(allowed)))
