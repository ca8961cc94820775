/* `flopsight run` itself: the job's parent, which only waits and passes on signals. */
#include "recorder/run.h"

#include "base/clock.h"
#include "base/file.h"
#include "channel/preloadable.h"
#include "recorder/descriptors.h"
#include "recorder/election.h"
#include "recorder/job.h"
#include "recorder/relay.h"

#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A recorder that keeps dying is given up on. */
#define REAPING_PATIENCE (250 * MILLISECOND)
#define RECORDER_DEATH_LIMIT 8
#define WAIT_WHEN_ASKED_TO_END SECOND

struct wrapper {
    const struct run_request *request;
    struct run_identity identity;
    struct link_hello hello;
    struct job_view view;
    struct relay relay;
    void *states[SOURCE_LIMIT];
    int link;
    pid_t own_recorder;
    unsigned overflow, deaths;
    bool exit_sent;
    char *report;
};

static void tell(const struct wrapper *wrapper, const char *before, const char *after)
{
    AUTO_FREE char *message = xasprintf("%s%s", before, after);
    wrapper->request->notify(message);
}

static void attach_sources(struct wrapper *wrapper, struct link_message *offers)
{
    for (uint32_t i = 0; all_sources[i]; i++) {
        struct handover attachment = {0};
        if (all_sources[i]->attach)
            all_sources[i]->attach(&wrapper->states[i], &wrapper->view, &offers[i].content,
                                   &attachment);
        link_message_free(&offers[i]);
        link_send(wrapper->link, LINK_ATTACHMENT, i, &attachment);
        handover_free(&attachment);
    }
}

/* Gives the recorder's answer, or -errno. */
static int greet(struct wrapper *wrapper)
{
    struct link_message offers[SOURCE_LIMIT] = {0}, message = {0};
    /* A recorder that is full answers before it has read this, so a failure here means little. */
    link_send_bytes(wrapper->link, LINK_HELLO, &wrapper->hello, sizeof wrapper->hello);
    int result;
    while ((result = link_receive(wrapper->link, &message)) == 0) {
        if (message.kind == LINK_OFFER) {
            offers[message.source] = message;
        } else if (message.kind == LINK_NOTICE) {
            tell(wrapper, text_string(&message.content.bytes), "");
            link_message_free(&message);
        } else {
            result = (int)message.kind;
            break;
        }
    }
    if (result == LINK_WELCOME && message.content.bytes.length) {
        free(wrapper->identity.folder);
        wrapper->identity.folder = text_take(&message.content.bytes);
        attach_sources(wrapper, offers);
    }
    link_message_free(&message);
    for (size_t i = 0; i < SOURCE_LIMIT; i++)
        link_message_free(&offers[i]);
    return result;
}

static void join_recorder(struct wrapper *wrapper)
{
    struct error error = {"the recorder keeps dying"};
    while (wrapper->deaths < RECORDER_DEATH_LIMIT) {
        close_indirect(&wrapper->link);
        int link = election_connect(wrapper->request, &wrapper->identity, wrapper->overflow,
                                    &wrapper->own_recorder, &error);
        if (link < 0 && link != -EACCES)
            break;
        wrapper->link = MAX(link, -1);
        int answer = link < 0 ? LINK_FULL : greet(wrapper);
        if (answer == LINK_WELCOME)
            return;
        if (answer == LINK_SEEN_BEFORE) {
            run_identity_advance(&wrapper->identity);
        } else if (answer == LINK_FULL) {
            wrapper->overflow++;
        } else if (answer == -EPIPE) {
            wrapper->deaths++;
        } else {
            error_describe(&error, 0, "the recorder does not answer");
            break;
        }
    }
    close_indirect(&wrapper->link);
    tell(wrapper, error.message, "; the job goes on unrecorded");
}

/* Its socket closes just before it can be reaped. Reaped after the takeover, its I/O would pass for
 * the job's. */
static void reap_dead_recorder(const struct wrapper *wrapper)
{
    int64_t deadline = clock_now() + REAPING_PATIENCE;
    while (wrapper->own_recorder > 0 && waitpid(wrapper->own_recorder, NULL, WNOHANG) == 0 &&
           clock_now() < deadline)
        poll(NULL, 0, 1);
}

static void hear_recorder(struct wrapper *wrapper)
{
    struct link_message message;
    if (link_receive(wrapper->link, &message) < 0) {
        wrapper->deaths++;
        wrapper->hello.resumed = true;
        wrapper->exit_sent = false;
        close_indirect(&wrapper->link);
        reap_dead_recorder(wrapper);
        if (wrapper->identity.folder)
            join_recorder(wrapper);
    } else if (message.kind == LINK_NOTICE) {
        tell(wrapper, text_string(&message.content.bytes), "");
    } else {
        /* A recorder that has finished is waited for, so that none of ours outlives the command. */
        if (message.kind == LINK_LAST_FAREWELL && wrapper->own_recorder > 0)
            waitpid(wrapper->own_recorder, NULL, 0);
        wrapper->report = message.content.bytes.length ? text_take(&message.content.bytes) : NULL;
        close_indirect(&wrapper->link);
    }
    link_message_free(&message);
}

static int64_t pace_sources(struct wrapper *wrapper)
{
    int64_t deadline = NEVER;
    for (size_t i = 0; all_sources[i]; i++) {
        bool paced = wrapper->states[i] && all_sources[i]->pace;
        int64_t next = paced ? all_sources[i]->pace(wrapper->states[i], clock_now()) : NEVER;
        deadline = MIN(deadline, next);
    }
    return deadline;
}

static void send_exit(struct wrapper *wrapper)
{
    for (uint32_t i = 0; all_sources[i]; i++) {
        struct handover last_word = {0};
        if (wrapper->states[i] && all_sources[i]->conclude)
            all_sources[i]->conclude(wrapper->states[i], &last_word);
        if (last_word.bytes.length)
            link_send(wrapper->link, LINK_LAST_WORD, i, &last_word);
        handover_free(&last_word);
    }
    link_send_bytes(wrapper->link, LINK_EXIT, &wrapper->relay.exit, sizeof wrapper->relay.exit);
}

static void wait_for_end(struct wrapper *wrapper)
{
    struct relay *relay = &wrapper->relay;
    int64_t give_up = NEVER;
    for (;;) {
        int64_t deadline = relay_step(relay), paced = pace_sources(wrapper);
        if (relay->got_term && wrapper->request->tmpdir)
            link_send_string(wrapper->link, LINK_TERMINATING, NULL);
        relay->got_term = false;
        if (relay->asked_to_end && give_up == NEVER)
            give_up = clock_now() + WAIT_WHEN_ASKED_TO_END;
        if (relay->job_ended && (wrapper->link < 0 || clock_now() >= give_up))
            return;
        relay->exit.started = wrapper->view.started;
        if (relay->job_ended && !wrapper->exit_sent)
            send_exit(wrapper);
        wrapper->exit_sent = relay->job_ended;

        struct pollfd waits[] = {{relay->signals, POLLIN, 0}, {wrapper->link, POLLIN, 0}};
        poll(waits, COUNT_OF(waits), milliseconds_until(MIN(MIN(deadline, paced), give_up)));
        if (waits[1].revents)
            hear_recorder(wrapper);
    }
}

/* The job has its own limits and affinity by now. Ours are widened, and the recorder inherits
 * them: it should not share one core with the rank that happened to start it. */
static void spread_out(struct link_hello *hello)
{
    struct cpu_mask *cpus = &hello->possible_cpus;
    sched_getaffinity(0, sizeof *cpus, hello->allowed_cpus.sets);
    memset(cpus, 0xff, sizeof *cpus);
    sched_setaffinity(0, sizeof *cpus, cpus->sets);
    memset(cpus, 0, sizeof *cpus);
    sched_getaffinity(0, sizeof *cpus, cpus->sets);

    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_STACK};
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
}

static void advise_on_launcher(const struct wrapper *wrapper)
{
    char **command = wrapper->request->command;
    if (!launcher_detaches_ranks(command))
        return;
    for (char **word = command; *word; word++)
        if (equals(base_name(*word), "flopsight"))
            return;
    const char *name = base_name(command[0]), *verb = equals(name, "flux") ? " run" : "";
    AUTO_FREE char *advice =
        xasprintf("%s starts its ranks outside this process, so only %s itself is recorded. "
                  "To record the ranks: %s%s [options] flopsight run -- PROGRAM [ARG...]",
                  name, name, name, verb);
    tell(wrapper, advice, "");
}

static void release(struct wrapper *wrapper)
{
    for (size_t i = 0; all_sources[i]; i++)
        if (wrapper->states[i] && all_sources[i]->detach)
            all_sources[i]->detach(wrapper->states[i]);
    relay_close(&wrapper->relay);
    close_indirect(&wrapper->link);
    ARRAY_FOR_EACH(entry, wrapper->view.environment)
        free(*entry);
    ARRAY_FREE(wrapper->view.environment);
    run_identity_free(&wrapper->identity);
}

/* MPICH's launcher takes the closing of this socket for the rank's end, and kills a rank that is
 * not gone by then, which loses its exit status. */
static int launcher_link(void)
{
    const char *text = getenv("PMI_FD");
    int64_t descriptor;
    return text && parse_integer(text, &descriptor) && descriptor <= INT_MAX ? (int)descriptor : -1;
}

int run_job(const struct run_request *request, char **report)
{
    struct wrapper wrapper = {.request = request, .link = -1};
    struct job job;
    char path[PATH_MAX];
    fill_standard_streams();
    if (!find_program(request->command[0], getenv("PATH"), path) ||
        !run_identify(request, &wrapper.identity))
        job_exec(request);
    if (!job_fork(request, &job)) {
        tell(&wrapper, strerror(errno), ": cannot fork, so the job runs unrecorded");
        job_exec(request);
    }
    const int kept[] = {STDERR_FILENO, job.gate, request->observer_prints ? STDOUT_FILENO : -1,
                        launcher_link()};
    close_descriptors_except(kept, COUNT_OF(kept));
    spread_out(&wrapper.hello);
    relay_open(&wrapper.relay, job.pid, request->command);
    advise_on_launcher(&wrapper);

    wrapper.hello.job = job.pid;
    wrapper.hello.rank = wrapper.identity.rank;
    wrapper.view = (struct job_view){&request->sources, job.pid, request->command[0],
                                     clock_now(),       {0},     request->notify};
    join_recorder(&wrapper);
    if (wrapper.identity.folder)
        ARRAY_PUSH(wrapper.view.environment, run_identity_entry(&wrapper.identity));
    wrapper.view.started = clock_now();
    job_open_gate(&job, &wrapper.view);

    wait_for_end(&wrapper);
    release(&wrapper);
    *report = wrapper.report;
    return wrapper.relay.exit.wait_status;
}
