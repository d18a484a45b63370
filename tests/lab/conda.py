"""Installs conda-forge packages without their dependencies: `python -m tests.lab.conda PREFIX SPEC...`."""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, *specs: str) -> None:
    wanted = {spec.split("=")[0] for spec in specs}
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install([r for r in records if r.name.normalized in wanted], prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can abort an interpreter that is shutting down
