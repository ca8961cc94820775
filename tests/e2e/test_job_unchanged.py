"""Rule 1: the job behaves as it does without flopsight."""

import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (AS_NOBODY, FLOPSIGHT, Report, about, call, children_of, is_running, messages,
                     needs_root, program, record, start, wait_until)

BEHAVE = program("behave")
RUN = [FLOPSIGHT, "run", "-o", "run", "--"]


def run_both_ways(sampler, *command, outer=(), **settings):
    plain = call(*outer, *sampler, *command, **settings)
    wrapped = call(*outer, *sampler, *RUN, *command, **settings)
    assert (wrapped.returncode, wrapped.stdout) == (plain.returncode, plain.stdout)
    assert wrapped.stderr.startswith(plain.stderr + "flopsight report")
    return wrapped


def test_waits_are_never_interrupted(sampler):
    report = record(BEHAVE, "never-retry", prefix=sampler)
    assert report.stdout == "0 interruptions\n"
    assert report.value("samples.count") > 10


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "echo out; echo err >&2; exit 43"], 43),
    ([BEHAVE, "crash"], -signal.SIGSEGV),
    ([BEHAVE, "reraise"], -signal.SIGUSR2),
])
def test_ending_is_passed_on(sampler, command, status):
    assert run_both_ways(sampler, *command).returncode == status
    assert Report().job["exit_status"] == (status if status > 0 else 128 - status)


@pytest.mark.parametrize("name, status", [("./absent", 127), ("absent-anywhere", 127),
                                          ("./not-executable", 126)])
def test_program_that_cannot_run_gives_the_shell_s_status(name, status):
    Path("not-executable").touch()
    assert call("sh", "-c", name).returncode == status
    result = call(*RUN, name)
    assert result.returncode == status
    assert name in result.stderr and not Path("run").exists()


def test_script_without_an_interpreter_line_runs(sampler):
    Path("script").write_text("echo $1\n")
    Path("script").chmod(0o755)
    assert record("./script", "word", prefix=sampler).stdout == "word\n"


def test_standard_input_reaches_the_job(sampler):
    assert record("cat", prefix=sampler, input="text\n").stdout == "text\n"


@pytest.mark.parametrize("preload", [None, "", "libm.so.6"])
def test_everything_is_inherited_as_it_was(sampler, preload):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.close(0)

    with open("/dev/null") as extra:
        result = run_both_ways(sampler, "env", BEHAVE, "inheritance", preexec_fn=prepare,
                               outer=["prlimit", "--nofile=300:"], pass_fds=[extra.fileno()],
                               env={} if preload is None else {"LD_PRELOAD": preload})
    assert "limit 7 300\n" in result.stdout and "signal 17 1 0\n" in result.stdout


@pytest.mark.parametrize("mode, env", [
    ("close-descriptors", {}), ("own-signals", {}), ("own-locale", {"LC_ALL": "de_DE.UTF-8"}),
    ("small-threads", {}), ("tiny-signal-stack", {}), ("large-handler", {}), ("library-thread", {}),
])
def test_job_that_manages_its_own_affairs(sampler, mode, env):
    run_both_ways(sampler, BEHAVE, mode, env=env)
    report = Report()
    assert report.job["complete"] and report.seconds("own_work") == about(0.2)


def test_job_with_its_own_allocator(sampler):
    run_both_ways(sampler, "env", f"LD_PRELOAD={program('liballocator.so')}", BEHAVE,
                  "small-threads")
    assert Report().seconds("own_work") == about(0.2)


def test_children_of_system_and_popen_are_unchanged_and_sampled(sampler):
    result = run_both_ways(sampler, BEHAVE, "shells", env={"WORKER": program("single")})
    assert result.stdout == "it's sh with libm.so.6\ndone\nunset\ndone\n3 0\n"
    assert Report().seconds("hidden_hot") == about(0.2)


def test_job_built_with_asan_starts(sampler):
    run_both_ways(sampler, "env", "-u", "ASAN_OPTIONS", program("single_asan"), "0.1")
    assert Report().seconds("hidden_hot") == about(0.1)


def test_closing_standard_output_reaches_its_reader(sampler):
    with start(*sampler, *RUN, "sh", "-c", "echo last; exec >&-; read line") as wrapper:
        assert wrapper.stdout.read() == "last\n"
        assert wrapper.poll() is None
        wrapper.stdin.close()
        wrapper.stderr.read()


def to_wrapper(wrapper, number):
    os.kill(wrapper, number)


def to_every_process(wrapper, number):
    for pid in [wrapper, *children_of(wrapper).values()]:
        os.kill(pid, number)


def to_those_named_flopsight(wrapper, number):
    for pid in [wrapper, *children_of(wrapper).values()]:
        if b"flopsight run" in Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" "):
            os.kill(pid, number)


@pytest.mark.parametrize("send", [to_wrapper, os.killpg, to_every_process,
                                  to_those_named_flopsight])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1,
                                    signal.SIGRTMIN + 2])
def test_signal_reaches_the_job_once(send, number):
    wrapper = start(*RUN, BEHAVE, "count-signals", start_new_session=True)
    wrapper.stdout.readline()
    helpers = children_of(wrapper.pid).values()
    send(wrapper.pid, number)
    assert wrapper.communicate()[0] == "received 1\n"
    assert wrapper.returncode == 0 and Report().job["complete"]
    assert not any(map(is_running, helpers))


def test_control_c_on_a_terminal_reaches_the_job_once():
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(FLOPSIGHT, [*RUN, BEHAVE, "count-signals"])
    with open(terminal, "rb", buffering=0) as screen:
        screen.readline()
        os.write(terminal, b"\x03")
        assert screen.readline().strip().endswith(b"received 1")
        while b"--format json" not in screen.readline():
            pass
        assert os.waitpid(pid, 0)[1] == 0


def test_job_that_makes_its_own_group_keeps_the_terminal():
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(FLOPSIGHT, [*RUN, "timeout", "20", "sh", "-c", "read line; echo got $line"])
    with open(terminal, "rb", buffering=0) as screen:
        os.write(terminal, b"this\n")
        assert [screen.readline().strip() for _ in range(2)] == [b"this", b"got this"]
        while b"--format json" not in screen.readline():
            pass
        assert os.waitpid(pid, 0)[1] == 0


def test_stopping_and_continuing_look_the_same_to_the_shell():
    wrapper = start(*RUN, "sh", "-c", "echo; read line", preexec_fn=os.setpgrp)
    wrapper.stdout.readline()
    os.killpg(wrapper.pid, signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(wrapper.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
    os.killpg(wrapper.pid, signal.SIGCONT)
    wrapper.communicate("\n")
    assert wrapper.returncode == 0


def test_killing_flopsight_leaves_no_orphan():
    with start(*RUN, "sh", "-c", "echo; exec sleep 100") as wrapper:
        wrapper.stdout.readline()
        others = children_of(wrapper.pid).values()
        wrapper.kill()
        wait_until(lambda: not any(map(is_running, others)))
    assert len(others) == 3 and not Report().job["complete"]


@needs_root
def test_as_pid_1_with_a_small_dev_shm(sampler):
    job = ("(sleep 0.05 &); sleep 0.5; echo zombies $(cat /proc/[0-9]*/stat | grep -c ') Z ');"
           "head -c 64M /dev/zero >/dev/shm/all && ls /dev/shm; exit 7")
    result = call("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c",
                  'mount -t tmpfs -o size=64M none /dev/shm && exec "$@"', "sh",
                  *sampler, *RUN, "sh", "-c", job)
    if "unshare failed" in result.stderr:
        pytest.skip("namespaces are not permitted here")
    assert (result.returncode, result.stdout) == (7, "zombies 0\nall\n")
    assert Report().job["complete"]


def test_launcher_whose_ranks_are_not_ours_gets_advice_first():
    Path("srun").write_text("#!/bin/sh\necho started >&2\n")
    Path("srun").chmod(0o755)
    lines = record("./srun", "-n", "4", "./app").stderr.splitlines()
    assert "srun [options] flopsight run -- PROGRAM" in lines[0] and lines[1] == "started"
    assert not messages(record("./srun", FLOPSIGHT, "run", "./app", folder="other").stderr)


def test_static_program_is_sampled_from_outside(needs_perf):
    assert record(program("single_static"), "0.2").seconds("hidden_hot") == about(0.2)


@pytest.mark.parametrize("through", [[], ["env"]])
def test_static_program_runs_where_it_cannot_be_sampled(through):
    report = record(*through, program("single_static"), "0.2", prefix=[program("deny_perf")])
    assert report.stdout == "done\n"
    assert "single_static is statically linked" in report.warnings
    assert report.seconds("[not sampled]") == about(0.2)


@needs_root
def test_setuid_program_keeps_its_privilege(sampler, installed):
    shutil.copy(shutil.which("id"), "id")
    os.chmod("id", 0o4755)
    if subprocess.check_output([*AS_NOBODY, "./id", "-u"]) != b"0\n":
        pytest.skip("setuid has no effect in the temporary folder")
    result = call(*sampler, *AS_NOBODY, installed / "bin/flopsight", *RUN[1:], "./id", "-u")
    assert result.stdout == "0\n"
    assert "./id is setuid" in Report().warnings
