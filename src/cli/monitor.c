#include "cli/monitor.h"

#include "base/clock.h"
#include "base/file.h"
#include "cli/commands.h"
#include "recorder/descriptors.h"
#include "recorder/job.h"
#include "recorder/relay.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

struct watch {
    struct monitor_options options;
    struct monitor_output output;
    struct monitor *monitor;
    int64_t next_tick, ticks;
    bool done;
    int status;
};

static void notify(const char *message)
{
    say("%s", message);
}

static void stop_on_failure(struct watch *watch, int result, const struct error *error)
{
    if (result >= 0)
        return;
    watch->done = true;
    terminal_leave(&watch->output.terminal);
    /* A reader that has had enough, such as head, is no fault. */
    if (result == -EPIPE)
        return;
    say("%s", error->message);
    watch->status = result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}

static void begin(struct watch *watch)
{
    /* Each counter of each CPU takes a descriptor. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    struct error error;
    int result = monitor_open(&watch->options.request, &watch->monitor, &error);
    result =
        result ?: monitor_output_sort(&watch->output, monitor_snapshot(watch->monitor), &error);
    stop_on_failure(watch, result, &error);
    int64_t interval = watch->options.request.interval;
    watch->next_tick =
        result == 0 && interval ? monitor_interval_start(watch->monitor) + interval : NEVER;
}

static void tick(struct watch *watch)
{
    struct error error;
    monitor_tick(watch->monitor);
    stop_on_failure(watch,
                    monitor_output_write(&watch->output, monitor_snapshot(watch->monitor), &error),
                    &error);
    watch->done |= ++watch->ticks == watch->options.iterations;
}

/* Sleeps until the next tick, the deadline or a descriptor's event, and ticks if it is time. */
static void wait_and_tick(struct watch *watch, struct pollfd *waits, size_t count, int64_t deadline)
{
    int64_t now = clock_now(), keep_up = now + MONITOR_KEEP_UP_SECONDS * SECOND;
    int64_t left =
        MAX(MIN(MIN(deadline, keep_up), watch->done ? NEVER : watch->next_tick) - now, 0);
    ppoll(waits, count, &(struct timespec){left / SECOND, left % SECOND}, NULL);
    if (watch->done)
        return;
    if (clock_now() < watch->next_tick) {
        monitor_keep_up(watch->monitor);
        return;
    }
    tick(watch);
    /* Ticks that were missed, or that would end a sliver of an interval, are skipped. */
    int64_t interval = watch->options.request.interval;
    int64_t late = monitor_interval_start(watch->monitor) - watch->next_tick;
    watch->next_tick += ((late + interval / 2) / interval + 1) * interval;
}

static void hear_signals(struct watch *watch, int signals)
{
    for (struct signalfd_siginfo details; read(signals, &details, sizeof details) > 0;) {
        if (details.ssi_signo == SIGTSTP) {
            terminal_leave(&watch->output.terminal);
            raise(SIGSTOP);
        } else if (details.ssi_signo != SIGWINCH && details.ssi_signo != SIGCONT) {
            watch->done = true;
        }
    }
}

static void hear_keys(struct watch *watch)
{
    char keys[64] = "";
    watch->done |= read(STDIN_FILENO, keys, sizeof keys - 1) <= 0 ||
                   !live_press(&watch->output.view, monitor_snapshot(watch->monitor), keys);
}

static int watch_machine(struct watch *watch)
{
    static const int numbers[] = {SIGINT,  SIGTERM,  SIGHUP,  SIGQUIT,
                                  SIGPIPE, SIGWINCH, SIGCONT, SIGTSTP};
    sigset_t heard;
    sigemptyset(&heard);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        /* What nohup or a shell has us ignore stays ignored. */
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN &&
            (watch->output.live || numbers[i] != SIGTSTP))
            sigaddset(&heard, numbers[i]);
    }
    AUTO_CLOSE int signals = signalfd(-1, &heard, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals >= 0)
        sigprocmask(SIG_BLOCK, &heard, NULL);
    begin(watch);
    while (!watch->done) {
        struct pollfd waits[] = {{signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        wait_and_tick(watch, waits, 1 + watch->output.terminal.has_keys, NEVER);
        if (waits[1].revents)
            hear_keys(watch);
        if (waits[0].revents)
            hear_signals(watch, signals);
        struct error error;
        if (!watch->done && (waits[0].revents || waits[1].revents))
            stop_on_failure(
                watch,
                monitor_output_redraw(&watch->output, monitor_snapshot(watch->monitor), &error),
                &error);
    }
    return W_EXITCODE(watch->status, 0);
}

/* Whatever becomes of the measuring, the program runs to its end and its status is ours. */
static int watch_program(struct watch *watch)
{
    struct run_request request = {.command = watch->options.command, .notify = notify};
    struct job job;
    struct relay relay;
    if (!job_fork(&request, &job)) {
        say("cannot fork, so the program runs unwatched");
        job_exec(&request);
    }
    relay_open(&relay, job.pid, request.command);
    begin(watch);
    job_open_gate(&job, &(struct job_view){0});
    for (int64_t deadline; deadline = relay_step(&relay), !relay.job_ended;)
        wait_and_tick(watch, &(struct pollfd){relay.signals, POLLIN, 0}, 1, deadline);
    if (!watch->done)
        tick(watch);
    relay_close(&relay);
    return relay.exit.wait_status;
}

int command_monitor(int argc, char **argv)
{
    struct watch watch = {0};
    struct error error;
    fill_standard_streams();
    bool valid = monitor_options_read(&watch.options, argc, argv);
    int wait_status = W_EXITCODE(watch.options.command ? EXIT_RUN_FAILED
                                 : valid               ? EXIT_FAILURE
                                                       : EXIT_USAGE,
                                 0);
    if (valid) {
        if (monitor_output_open(&watch.output, &watch.options, &error) < 0)
            say("%s", error.message);
        else
            wait_status = watch.options.command ? watch_program(&watch) : watch_machine(&watch);
        monitor_output_close(&watch.output, watch.monitor ? monitor_snapshot(watch.monitor) : NULL);
    }
    monitor_close(watch.monitor);
    pool_free(&watch.options.strings);
    exit_like(wait_status);
}
