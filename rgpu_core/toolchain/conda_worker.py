"""Installs conda-forge packages: `conda_worker.py STAGING_DIRECTORY PREFIX SPEC…`.

This is a separate process so that cancelling a job stops the download and rattler starts no thread in the parent.
The exit code is 3 if the index was read and no build satisfies the specs.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, SolverError

_UNAVAILABLE_EXIT_CODE = 3


async def _install_packages(staging_directory: Path, prefix: Path, specs: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=staging_directory, ignore_cleanup_errors=True) as download_directory:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(Path(download_directory, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        print(f"downloading {sum(record.size or 0 for record in records) / 1e6:.0f} MB", flush=True)
        await rattler.install(
            records,
            staging_directory,
            cache_dir=Path(download_directory, "packages"),
            alternative_target_prefix=prefix,
            show_progress=False,
        )


if __name__ == "__main__":
    exit_code = 0
    try:
        asyncio.run(_install_packages(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except (GatewayError, InstallerError, SolverError, OSError) as error:
        print(error, file=sys.stderr, flush=True)
        exit_code = _UNAVAILABLE_EXIT_CODE if isinstance(error, SolverError) else 1
    # rattler's threads may still call into the interpreter during its shutdown.
    os._exit(exit_code)
