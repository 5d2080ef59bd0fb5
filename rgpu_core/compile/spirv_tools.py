"""Provides spirv-tools for linking a compiler's output."""

from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.toolchain.model import Release, SpirvTools
from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools


def install_spirv_tools(release: Release | None, job: Job, *, required: bool) -> SpirvTools | None:
    """Return the tools for `release`. If they cannot be installed, raise if `required` and return None otherwise."""
    try:
        return ensure_spirv_tools(job, release)
    except NotReadyError as error:
        if required:
            raise
        job.log(f"modules are not optimized or validated: {error.message}", notice=True)
        return None


def find_installed_spirv_tools(release: Release | None, job: Job) -> SpirvTools | None:
    return install_spirv_tools(release, Job(consent=False, context=job.context), required=False)
