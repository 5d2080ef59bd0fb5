import os
import signal
import subprocess
import sys
import threading

import pytest

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import CancelledError, ConsentError, NotReadyError
from rgpu_core.base.job import Job
from tests.support import is_process_running

# Prints the pid of a grandchild that ignores SIGTERM, then waits.
PROCESS_TREE_SCRIPT = """
import subprocess, sys
code = "import os, signal, time; signal.signal(15, signal.SIG_IGN); print(os.getpid(), flush=True); time.sleep(60)"
subprocess.run([sys.executable, "-c", code])
"""


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
def test_cancel_terminates_descendants(job):
    grandchildren = []

    def cancel_job(line):
        grandchildren.append(int(line))
        threading.Thread(target=job.cancel).start()

    with pytest.raises(CancelledError):
        job.run([sys.executable, "-c", PROCESS_TREE_SCRIPT], on_stdout=cancel_job)
    assert not is_process_running(grandchildren[0])
    with pytest.raises(CancelledError):
        job.run([sys.executable, "-c", ""])


def test_run_reads_long_lines_from_both_pipes(job):
    lines = []
    code = "import sys; sys.stderr.write('e' * 300_000); print(len(sys.stdin.read()) * 'o')"
    result = job.run([sys.executable, "-c", code], stdin=b"i" * 200_000, on_stdout=lines.append)
    assert (result.ok, lines, result.stderr_text) == (True, ["o" * 200_000], "e" * 300_000)


def test_timeout_is_reported_in_the_result(job):
    result = job.run([sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.05)
    assert result.timed_out
    assert not result.ok


def test_skip_optimizer_terminates_only_optimizers(job):
    job.skip_optimizer()
    assert not job.run([sys.executable, "-c", "import time; time.sleep(60)"], is_optimizer=True).ok
    assert job.run([sys.executable, "-c", ""]).ok


def test_error_names_a_missing_program(job):
    with pytest.raises(NotReadyError, match="cannot run no-such-program"):
        job.run(["no-such-program"])


def test_consent_is_refused_by_default():
    with pytest.raises(ConsentError, match="spirv-tools is not installed"):
        Job().require_consent("spirv-tools", "It is small.")


def test_bound_job_shares_cancellation(job, context):
    bound = job.bind(context)
    job.cancel()
    with pytest.raises(CancelledError):
        bound.raise_if_cancelled()


def test_child_inherits_the_environment_of_the_context(monkeypatch):
    monkeypatch.setenv("RGPU_TEST_VALUE", "first")
    job = Job(context=read_context())
    monkeypatch.setenv("RGPU_TEST_VALUE", "second")
    result = job.run([sys.executable, "-c", "import os; print(os.environ['RGPU_TEST_VALUE'])"])
    assert result.stdout_text.strip() == "first"


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX sessions")
def test_cancel_does_not_wait_for_a_daemon_with_an_open_pipe(job, monkeypatch):
    monkeypatch.setattr("rgpu_core.base.processes._GRACE_PERIOD_SECONDS", 0.01)
    code = "import subprocess; print(subprocess.Popen(['sleep', '60'], start_new_session=True).pid, flush=True)"
    daemon_pids = []
    with pytest.raises(CancelledError):
        job.run([sys.executable, "-c", code], on_stdout=lambda line: (daemon_pids.append(int(line)), job.cancel()))
    # Raises if the daemon has been terminated.
    os.kill(daemon_pids[0], signal.SIGKILL)


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
def test_descendants_exit_when_the_parent_is_killed():
    code = (
        "import os; from rgpu_core.base.job import Job;"
        "Job().run(['sh', '-c', 'sleep 60 & echo $!; wait'],"
        " on_stdout=lambda pid: (print(pid, flush=True), os.kill(os.getpid(), 9)))"
    )
    killed_process = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert killed_process.returncode == -signal.SIGKILL
    assert not is_process_running(int(killed_process.stdout))


@pytest.mark.skipif(os.name == "nt", reason="uses fork")
def test_run_does_not_wait_for_a_fork_of_the_parent():
    """A fork, such as `multiprocessing` creates, keeps the inherited pipes open until the command has exited."""
    code = """
import os
from rgpu_core.base.job import Job
read_fd, write_fd = os.pipe()
def fork_and_terminate(pid):
    if not os.fork():
        os.close(write_fd), os.read(read_fd, 1), os._exit(0)
    os.kill(int(pid), 15)
Job().run(["sh", "-c", "echo $$; exec sleep 60"], on_stdout=fork_and_terminate)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=20).returncode == 0


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
def test_interrupt_during_process_creation_leaves_no_child():
    code = """
import signal, subprocess
from rgpu_core.base.job import Job
create_process = subprocess.Popen
def create_and_interrupt(*arguments, **options):
    subprocess.Popen = create_process
    process = create_process(*arguments, **options)
    print(process.pid, flush=True)
    signal.raise_signal(signal.SIGINT)
    return process
subprocess.Popen = create_and_interrupt
Job().run(["sleep", "60"])
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=20)
    assert b"KeyboardInterrupt" in result.stderr
    assert not is_process_running(int(result.stdout))
