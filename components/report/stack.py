"""Finds out what a change does to one stack, from live state if it was seen."""

from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from kubeup.cli.check import checked
from kubeup.config import stackfile
from kubeup.config.load import Settings, from_given, load
from kubeup.errors import ConfigError, KubeupError
from kubeup.report import compare, live, sources
from kubeup.report.live import Observation
from kubeup.report.model import Hazard, SettingChange, StackReport
from kubeup.report.project import Project, Versions
from kubeup.step import identity


def _at_base(project: Project, stack: Versions) -> Settings | None:
    if not (project.base and stack.base_file):
        return None
    project.base.copy(project.named_files(stack.base_raw))
    return load(stack.base_raw or stackfile.read(stack.base_file, project.base_root))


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
    return _at_base(project, stack)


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


def _losses_since_base(project: Project, stack: Versions, new: Settings, known: list[Hazard]) -> list[Hazard]:
    """An unfinished `up` can have made machines that the saved settings lack, and the base still names."""
    with suppress(ConfigError):
        if (old := _at_base(project, stack)) and not compare.refusals(old, new):
            found = compare.hazards(compare.effects(old, new))
            return [hazard for hazard in found if hazard.kind == "data-loss" and hazard not in known]
    return []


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
    if report.status == "changed" and any(change.action == "delete" for change in report.resources):
        report.hazards += _losses_since_base(project, stack, new, report.hazards)


def review_stack(
    project: Project,
    stack: Versions,
    observing: Future[Observation] | None,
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
