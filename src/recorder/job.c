#include "recorder/job.h"

#include "base/file.h"
#include "channel/preloadable.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

void job_exec(const struct run_request *request)
{
    /* Shells set $_ to the program that they start. */
    char path[PATH_MAX];
    if (equals(base_name(getenv("_") ?: ""), base_name(program_invocation_name)) &&
        find_program(request->command[0], getenv("PATH"), path))
        setenv("_", path, true);
    execvp(request->command[0], request->command);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    struct error error;
    error_describe(&error, errno, "cannot run %s", request->command[0]);
    request->notify(error.message);
    _exit(status);
}

/* What comes through the gate is NAME=value entries, each ending in a NUL. */
static void wait_at_gate(int gate)
{
    static struct text entries;
    char part[4096];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(gate, part, sizeof part))) > 0;)
        text_append_bytes(&entries, part, got);
    for (size_t at = 0; at < entries.length; at += strlen(entries.bytes + at) + 1)
        putenv(entries.bytes + at);
}

bool job_fork(const struct run_request *request, struct job *job)
{
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return false;
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    /* If it is ignored, we could not learn how the job ended. */
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t wrapper = getpid();
    *job = (struct job){.pid = fork(), .gate = gate[1]};
    if (job->pid > 0) {
        close(gate[0]);
        return true;
    }

    close(gate[1]);
    if (job->pid == 0) {
        /* KILL cannot be passed on, and must not leave the job behind. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        wait_at_gate(gate[0]);
        if (getppid() != wrapper)
            raise(SIGKILL);
    }
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (job->pid == 0)
        job_exec(request);
    return false;
}

void job_open_gate(struct job *job, const struct job_view *view)
{
    ARRAY_FOR_EACH(entry, view->environment)
        file_write_all(job->gate, *entry, strlen(*entry) + 1);
    /* Closing is not enough while a process that we have just forked still has a copy. */
    shutdown(job->gate, SHUT_WR);
    close_indirect(&job->gate);
}

void exit_like(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        exit(WEXITSTATUS(wait_status));
    /* The core file that matters is the job's. */
    prctl(PR_SET_DUMPABLE, 0);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(wait_status));
    signal(WTERMSIG(wait_status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    kill(getpid(), WTERMSIG(wait_status));
    /* PID 1 cannot signal itself. */
    _exit(EXIT_SIGNAL_BASE + WTERMSIG(wait_status));
}
