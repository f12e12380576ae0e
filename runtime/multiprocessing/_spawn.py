"""Runs one function in several processes, which stand or fall together."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 5.0


class ProcessException(Exception):
    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg, error_index, error_pid)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """A process raised. The message holds its traceback."""


class ProcessExitedException(ProcessException):
    """A process was killed, or exited with a status other than 0."""

    exit_code: int
    signal_name: str | None


class ProcessContext:
    """The processes that one call of `spawn` started."""

    def __init__(self, processes: list[Any], reports: list[Connection]) -> None:
        self.processes, self._reports = processes, reports
        self._running = dict(enumerate(processes))

    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait for a process to end, and say whether all have. If it failed, stop the others and raise.

        The others first get `grace_period` seconds to end by themselves.
        """
        # A report pipe wakes this when it is written to, and a sentinel when its process ends.
        handles: list[Any] = [process.sentinel for process in self._running.values()]
        handles += [self._reports[index] for index in self._running if not self._reports[index].closed]
        ready = wait(handles, timeout) if handles else []
        for index, process in list(self._running.items()):
            failure: ProcessException | None = None
            if (report := self._report(index)) is not None:
                failure = ProcessRaisedException(f"process {index} raised:\n{report}", index, process.pid)
            elif process.sentinel in ready:
                self._running.pop(index).join()
                failure = _exited(index, process) if process.exitcode else None
            if failure is not None:
                self._stop(grace_period or 0.0)
                raise failure
        return not self._running

    def _report(self, index: int) -> str | None:
        pipe = self._reports[index]
        if pipe.closed or not pipe.poll():
            return None
        with pipe:
            try:
                return str(pipe.recv())
            except (EOFError, OSError):
                return None

    def _stop(self, patience: float) -> None:
        for seconds, stop in ((patience, "terminate"), (_GRACE_SECONDS, "kill")):
            deadline = time.monotonic() + seconds
            for process in self.processes:
                process.join(max(0, deadline - time.monotonic()))
            for process in self.processes:
                getattr(process, stop)()
        for process in self.processes:
            process.join()
        self._running.clear()


def _exited(index: int, process: Any) -> ProcessExitedException:
    status = process.exitcode
    name = {member.value: member.name for member in signal.Signals}.get(-status)
    cause = f"exit code {status}" if status > 0 else f"signal {name or -status}"
    failure = ProcessExitedException(f"process {index} terminated with {cause}", index, process.pid)
    failure.exit_code, failure.signal_name = status, name
    return failure


def _end_with_parent(kernel_can_tell: bool) -> None:
    """So that a killed parent leaves no workers behind."""
    parent: Any = multiprocessing.parent_process()

    def follow() -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    if kernel_can_tell:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if not kernel_can_tell or os.getppid() != parent.pid:
        threading.Thread(target=follow, daemon=True).start()


def _run(
    function: Callable[..., object], index: int, arguments: tuple[Any, ...], report: Connection, from_main_thread: bool
) -> None:
    # To the kernel, a parent is the thread that forked, which may end long before its process does.
    _end_with_parent(from_main_thread)
    try:
        function(index, *arguments)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        report.send(traceback.format_exc())
        sys.exit(1)


def start_processes(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Run `fn(index, *args)` in `nprocs` processes. If one fails, the rest are stopped and the failure is raised."""
    methods: Any = multiprocessing.get_context(start_method)
    processes, reports = [], []
    from_main_thread = threading.current_thread() is threading.main_thread()
    try:
        for index in range(nprocs):
            reading, writing = methods.Pipe(duplex=False)
            with writing:
                process = methods.Process(target=_run, args=(fn, index, args, writing, from_main_thread), daemon=daemon)
                process.start()
            processes.append(process)
            reports.append(reading)
        context = ProcessContext(processes, reports)
        while join and not context.join():
            pass
    except BaseException:
        ProcessContext(processes, reports)._stop(0)
        raise
    return None if join else context


def spawn(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """`start_processes`, under its usual name."""
    return start_processes(fn, args, nprocs, join, daemon, start_method)
