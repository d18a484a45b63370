"""Which steps between versions are safe."""


def numbers(version: str) -> tuple[int, ...]:
    """(1, 34, 3) from `1.34.3`, `v1.34.3` or `v1.34.3-aliyun.1`."""
    core = version.removeprefix("v").partition("-")[0].partition("+")[0]
    return tuple(int(part) for part in core.split("."))


def refused_step(old: str, new: str) -> str | None:
    """Why a cluster cannot go from one version straight to another, if it cannot."""
    (old_major, old_minor), (major, minor) = numbers(old)[:2], numbers(new)[:2]
    if (major, minor) < (old_major, old_minor):
        return f"{old} to {new} lowers the minor version; stay on {old_major}.{old_minor} or go up"
    if (major, minor) > (old_major, old_minor + 1):
        return f"{old} to {new} skips a minor version; upgrade to {old_major}.{old_minor + 1} first"
    return None
