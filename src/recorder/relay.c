#include "recorder/relay.h"

#include "base/clock.h"
#include "base/file.h"
#include "recorder/descriptors.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a sender that goes through the processes one by one may take to reach the witness. */
#define WITNESS_GRACE (25 * MILLISECOND)
#define WITNESS_TIMEOUT (2 * SECOND)
#define LONGEST_TERMINAL_PAUSE (250 * MILLISECOND)
#define WITNESS_NAME "signal-witness"

/* `pkill flopsight` must not reach the witness, or it would pass for a signal to the group. */
static void rename_witness(char **command)
{
    while (command[1])
        command++;
    size_t size = *command + strlen(*command) - program_invocation_name;
    strncpy(program_invocation_name, WITNESS_NAME, size);
    prctl(PR_SET_NAME, WITNESS_NAME);
}

/* Answers each signal number with the pid that sent it, or -1 if it is not pending. */
static _Noreturn void run_witness(int link, char **command)
{
    rename_witness(command);
    close_descriptors_except(&link, 1);
    for (int number; TEMP_FAILURE_RETRY(read(link, &number, sizeof number)) == sizeof number;) {
        sigset_t wanted;
        siginfo_t details;
        sigemptyset(&wanted);
        sigaddset(&wanted, number);
        pid_t sender =
            sigtimedwait(&wanted, &details, &(struct timespec){0}) > 0 ? details.si_pid : -1;
        file_write_all(link, &sender, sizeof sender);
    }
    _exit(0);
}

void relay_open(struct relay *relay, pid_t job, char **command)
{
    *relay = (struct relay){.job = job, .witness = -1, .witness_link = -1};
    int link[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) == 0) {
        relay->witness = fork();
        if (relay->witness == 0)
            run_witness(link[1], command);
        close(link[1]);
        relay->witness_link = link[0];
        link_set_timeout(link[0], WITNESS_TIMEOUT);
    }
    sigset_t all;
    sigfillset(&all);
    relay->opened = clock_now();
    relay->terminal =
        getpgrp() == getpid() ? open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
    relay->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Gives whether the job had it. */
static bool take_terminal_back(const struct relay *relay)
{
    return relay->terminal >= 0 && tcgetpgrp(relay->terminal) == relay->job &&
           tcsetpgrp(relay->terminal, getpgrp()) == 0;
}

/* In our place the job would have led the foreground group, and its setpgid(0, 0) changed nothing.
 * Nothing tells us of that call, so we look, less often as time goes on. */
static int64_t pass_terminal_on(const struct relay *relay)
{
    if (relay->terminal < 0 || relay->job_ended)
        return NEVER;
    if (!relay->job_stopped_by || relay->job_stopped_by == SIGTTIN ||
        relay->job_stopped_by == SIGTTOU)
        if (getpgid(relay->job) == relay->job && tcgetpgrp(relay->terminal) == getpgrp() &&
            tcsetpgrp(relay->terminal, relay->job) == 0)
            kill(-relay->job, SIGCONT);
    int64_t now = clock_now();
    return now + CLAMP((now - relay->opened) / 4, MILLISECOND, LONGEST_TERMINAL_PAUSE);
}

void relay_close(struct relay *relay)
{
    take_terminal_back(relay);
    close_indirect(&relay->terminal);
    if (relay->witness > 0) {
        kill(relay->witness, SIGKILL);
        waitpid(relay->witness, NULL, 0);
    }
    close_indirect(&relay->witness_link);
    close_indirect(&relay->signals);
    ARRAY_FREE(relay->held);
}

static bool witness_got(struct relay *relay, const struct signalfd_siginfo *details)
{
    int number = (int)details->ssi_signo;
    pid_t sender;
    /* It may have been stopped with the group. A CONT that is already pending keeps its sender. */
    if (number == SIGCONT && relay->witness > 0)
        kill(relay->witness, SIGCONT);
    if (send(relay->witness_link, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
        TEMP_FAILURE_RETRY(read(relay->witness_link, &sender, sizeof sender)) == sizeof sender)
        return sender == (pid_t)details->ssi_pid;
    close_indirect(&relay->witness_link);
    return false;
}

static void pass_on(const struct relay *relay, const struct signalfd_siginfo *details)
{
    /* The job meant its signal for whoever started it. */
    pid_t target = (pid_t)details->ssi_pid == relay->job ? getppid() : relay->job;
    if (target > 0 && details->ssi_code == SI_QUEUE)
        sigqueue(target, (int)details->ssi_signo,
                 (union sigval){.sival_ptr = (void *)details->ssi_ptr});
    else if (target > 0)
        kill(target, (int)details->ssi_signo);
}

/* Gives true if nothing more is to be done about the signal. */
static bool settle_if_widespread(struct relay *relay, const struct signalfd_siginfo *details)
{
    if (!witness_got(relay, details))
        return false;
    /* As in pass_terminal_on(). */
    bool left_group = getpgrp() == getpid() && getpgid(relay->job) == relay->job;
    if (left_group && (pid_t)details->ssi_pid != relay->job)
        kill(-relay->job, (int)details->ssi_signo);
    return true;
}

static void reap(struct relay *relay)
{
    int status;
    struct rusage usage;
    /* Any child: as PID 1 we inherit the orphans. */
    for (pid_t child; (child = wait4(-1, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0;) {
        bool ended = WIFEXITED(status) || WIFSIGNALED(status);
        if (child == relay->witness && ended)
            relay->witness = -1;
        if (child != relay->job || relay->job_ended)
            continue;
        relay->job_stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        relay->job_ended = ended;
        relay->exit =
            (struct link_exit){.ended = clock_now(), .wait_status = status, .usage = usage};
    }
}

static void receive(struct relay *relay, const struct signalfd_siginfo *details)
{
    int number = (int)details->ssi_signo;
    if (number == SIGCHLD || (pid_t)details->ssi_pid == getpid())
        return;
    relay->got_term |= number == SIGTERM;
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT)
        relay->asked_to_stop = number != SIGCONT;
    if (relay->job_ended)
        relay->asked_to_end |=
            number == SIGTERM || number == SIGINT || number == SIGQUIT || number == SIGHUP;
    else if (!settle_if_widespread(relay, details))
        ARRAY_PUSH(relay->held, {*details, clock_now() + WITNESS_GRACE});
}

/* So that the shell sees the job stop. Only when we were asked to: a CONT for a job that was
 * stopped alone would never reach us. */
static void stop_with_job(struct relay *relay)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, relay->job_stopped_by);
    relay->asked_to_stop = false;
    raise(relay->job_stopped_by);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

int64_t relay_step(struct relay *relay)
{
    for (struct signalfd_siginfo details; read(relay->signals, &details, sizeof details) > 0;)
        receive(relay, &details);
    reap(relay);

    size_t kept = 0;
    ARRAY_FOR_EACH(held, relay->held) {
        if (relay->job_ended)
            break;
        if (held->deadline > clock_now())
            relay->held.items[kept++] = *held;
        else if (!settle_if_widespread(relay, &held->details))
            pass_on(relay, &held->details);
    }
    relay->held.count = kept;
    /* Ctrl-Z does not reach us while the job has the terminal. */
    if (relay->job_stopped_by == SIGTSTP && take_terminal_back(relay))
        relay->asked_to_stop = true;
    if (relay->asked_to_stop && relay->job_stopped_by)
        stop_with_job(relay);
    int64_t deadline = pass_terminal_on(relay);
    /* Without a signalfd, only looking again finds that the job has ended. */
    if (kept || relay->signals < 0)
        deadline =
            MIN(deadline, kept ? relay->held.items[0].deadline : clock_now() + WITNESS_GRACE);
    return deadline;
}
