"""Converts operating system errors, which any stage can raise, into errors with a hint."""

import errno
from pathlib import Path

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import InputError, NotReadyError, RgpuError


def convert_os_error(error: RgpuError | OSError | UnicodeEncodeError) -> RgpuError:
    if isinstance(error, RgpuError):
        return error
    if isinstance(error, UnicodeEncodeError):
        name = error.object.encode(errors="replace").decode()
        return InputError(f"{name}: the name is not UTF-8", hint="rename it: cargo and manifests require UTF-8 names")
    # Only getcwd() raises ENOENT without a file name.
    if error.errno == errno.ENOENT and error.filename is None:
        return NotReadyError("the current directory has been deleted", hint="`cd` to an existing directory")
    path, cache = Path(str(error.filename)), read_context().cache_directory
    # The error can also name an ancestor of the cache that could not be created.
    in_cache = path.is_relative_to(cache) or (cache.is_relative_to(path) and not cache.is_dir())
    hint = "the cache must be a writable directory; RGPU_CACHE_DIR moves it" if in_cache else None
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cache_hint = "; `rgpu-tui cache prune` shrinks the cache, and RGPU_CACHE_DIR moves it" if in_cache else ""
        hint = f"free some disk space, then try again{cache_hint}"
    cause = error.strerror or str(error)
    return NotReadyError(f"{error.filename}: {cause}" if error.filename else cause, hint=hint)
