#include "recorder/recorder.h"

#include "base/clock.h"
#include "base/file.h"
#include "record/folder.h"
#include "recorder/descriptors.h"
#include "recorder/recording.h"
#include "recorder/roster.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define LINK_TIMEOUT (2 * SECOND)
/* How long to wait for ranks that are known to be coming, and for ranks that may be. */
#define WAIT_FOR_EXPECTED_RANKS SECOND
#define WAIT_FOR_POSSIBLE_RANKS (100 * MILLISECOND)
/* Kept free for reading /proc and binaries. */
#define SPARE_DESCRIPTORS 8

struct client {
    int link;
    pid_t pid;
    int32_t rank;
    struct launch *launch;
    bool welcomed;
};

enum recorder_state { UNCLAIMED, CLAIMED, RECORDING, FAILED };

struct recorder {
    const struct run_request *request;
    struct run_identity identity;
    enum recorder_state state;
    struct recording recording;
    struct map roster;
    bool has_earlier_report, failure_told, has_rank_zero;
    int listener, waiter;
    ARRAY(struct client *) clients;
    size_t running;
    int last_link; /* to the `flopsight run` that waits for us to finish */
    int64_t idle_since;
};

static void notify(int link, const char *before, const char *after)
{
    AUTO_FREE char *message = xasprintf("%s%s", before, after);
    link_send_string(link, LINK_NOTICE, message);
}

static void fail(struct recorder *recorder, int link, const struct error *error)
{
    recorder->state = FAILED;
    notify(link, error->message, "; the job runs unrecorded");
}

static void claim_folder(struct recorder *recorder, int link)
{
    struct run_identity *identity = &recorder->identity;
    struct error error;
    if (!identity->folder &&
        run_folder_claim(identity->wanted_folder, identity->key, &identity->folder, &error) < 0) {
        fail(recorder, link, &error);
        return;
    }
    recorder->state = CLAIMED;
    recorder->has_earlier_report = run_folder_has_report(identity->folder);
    if (recorder->request->tmpdir)
        recording_recover(recorder->request, identity);
    if (!identity->nested && !recorder->has_earlier_report)
        roster_read(&recorder->roster, identity->folder, identity->node, false);
}

static void announce_folder(const struct recorder *recorder, int link)
{
    const struct run_identity *identity = &recorder->identity;
    AUTO_FREE char *wanted = realpath(identity->wanted_folder, NULL);
    bool moved = wanted && !equals(wanted, identity->folder) && !identity->nested;
    AUTO_FREE char *taken = xasprintf("%s is taken; recording in ", identity->wanted_folder);
    if (moved || recorder->request->verbose)
        notify(link, moved ? taken : "recording in ", identity->folder);
}

/* Gives false if the client is turned away. */
static bool hear_hello(struct recorder *recorder, struct client *client,
                       const struct link_hello *hello)
{
    struct error error;
    if (recorder->state == UNCLAIMED)
        claim_folder(recorder, client->link);
    if (!hello->resumed && !recorder->identity.nested &&
        (recorder->has_earlier_report || map_get(&recorder->roster, hello->rank.rank))) {
        link_send_string(client->link, LINK_SEEN_BEFORE, NULL);
        return false;
    }
    if (recorder->state == CLAIMED) {
        recorder->state = RECORDING;
        if (recording_open(&recorder->recording, recorder->request, &recorder->identity,
                           recorder->waiter, &error) < 0)
            fail(recorder, client->link, &error);
    }
    if (recorder->state == RECORDING) {
        if (hello->rank.rank == 0 && !hello->resumed)
            announce_folder(recorder, client->link);
        client->launch =
            recording_add_launch(&recorder->recording, client->link, client->pid, hello);
    }
    client->welcomed = true;
    client->rank = hello->rank.rank;
    recorder->has_rank_zero |= client->rank == 0;
    recorder->running++;
    roster_advance(&recorder->roster, client->rank, RANK_STARTED);
    link_send_string(client->link, LINK_WELCOME, client->launch ? recorder->identity.folder : NULL);
    if (recorder->last_link >= 0)
        link_send_string(recorder->last_link, LINK_FAREWELL, NULL);
    close_indirect(&recorder->last_link);
    return true;
}

static void remove_client(struct recorder *recorder, struct client *client,
                          const struct link_exit *exit)
{
    epoll_ctl(recorder->waiter, EPOLL_CTL_DEL, client->link, NULL);
    if (client->launch)
        recording_end_launch(&recorder->recording, client->launch, exit);
    if (client->welcomed) {
        roster_advance(&recorder->roster, client->rank, RANK_ENDED);
        recorder->running--;
        recorder->idle_since = clock_now();
    }
    if (exit && !recorder->running) {
        recorder->last_link = client->link;
    } else {
        if (exit)
            link_send_string(client->link, LINK_FAREWELL, NULL);
        close(client->link);
    }
    for (size_t i = 0; i < recorder->clients.count; i++)
        if (recorder->clients.items[i] == client)
            ARRAY_REMOVE_UNORDERED(recorder->clients, i);
    free(client);
}

static void hear_client(struct recorder *recorder, struct client *client)
{
    struct link_message message;
    struct link_hello hello;
    struct link_exit exit;
    bool stays = link_receive(client->link, &message) == 0;
    bool exited =
        stays && message.kind == LINK_EXIT && handover_get(&message.content, &exit, sizeof exit);
    if (stays && message.kind == LINK_HELLO)
        stays = handover_get(&message.content, &hello, sizeof hello) &&
                hear_hello(recorder, client, &hello);
    else if (stays && (message.kind == LINK_ATTACHMENT || message.kind == LINK_LAST_WORD) &&
             client->launch && message.source < SOURCE_LIMIT)
        recording_hear(&recorder->recording, client->launch, &message);
    else if (stays && message.kind == LINK_TERMINATING && client->launch)
        recording_expect_kill(&recorder->recording);
    link_message_free(&message);
    if (!stays || exited)
        remove_client(recorder, client, exited ? &exit : NULL);
}

static void accept_client(struct recorder *recorder)
{
    AUTO_CLOSE int link = accept4(recorder->listener, NULL, NULL, SOCK_CLOEXEC);
    pid_t pid = link_trusted_peer(link);
    if (!pid)
        return;
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    link_set_timeout(link, LINK_TIMEOUT);
    if (recorder->clients.count && (rlim_t)link + SPARE_DESCRIPTORS >= files.rlim_cur) {
        /* Closing with its greeting unread would reset the link and lose our answer. */
        struct link_message hello;
        link_receive(link, &hello);
        link_message_free(&hello);
        link_send_string(link, LINK_FULL, NULL);
        return;
    }
    struct client *client = *ARRAY_PUSH(recorder->clients, NEW(struct client));
    *client = (struct client){.link = take_descriptor(&link), .pid = pid};
    epoll_ctl(recorder->waiter, EPOLL_CTL_ADD, client->link,
              &(struct epoll_event){EPOLLIN, {.ptr = client}});
}

static int64_t time_to_finish(const struct recorder *recorder)
{
    const struct rank_identity *rank = &recorder->identity.rank;
    if (recorder->clients.count)
        return NEVER;
    if (!recorder->idle_since ||
        roster_count_ended(&recorder->roster) >= (rank->local_size ?: rank->world_size))
        return 0;
    return recorder->idle_since +
           (rank->local_size ? WAIT_FOR_EXPECTED_RANKS : WAIT_FOR_POSSIBLE_RANKS);
}

static void tell_of_write_failure(struct recorder *recorder, int link)
{
    if (recorder->recording.notice.message[0])
        notify(link, recorder->recording.notice.message, "");
    recorder->recording.notice.message[0] = '\0';
    if (recorder->failure_told || !recorder->recording.failure.message[0])
        return;
    notify(link, recorder->recording.failure.message,
           "; the job goes on, and its record may be cut short");
    recorder->failure_told = true;
}

static void serve(struct recorder *recorder)
{
    accept_client(recorder);
    for (int64_t finish; (finish = time_to_finish(recorder)) > clock_now();) {
        int64_t deadline =
            recorder->state == RECORDING ? recording_step(&recorder->recording) : NEVER;
        if (recorder->clients.count && recorder->clients.items[0]->welcomed)
            tell_of_write_failure(recorder, recorder->clients.items[0]->link);
        struct epoll_event events[64];
        int count = epoll_wait(recorder->waiter, events, COUNT_OF(events),
                               milliseconds_until(MIN(deadline, finish)));
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr == recorder)
                accept_client(recorder);
            else if (events[i].data.ptr)
                hear_client(recorder, events[i].data.ptr);
        }
    }
}

/* Publishes that this node is done. Gives the report if it was the last. */
static char *conclude(struct recorder *recorder)
{
    const struct run_identity *identity = &recorder->identity;
    struct error error = {""};
    roster_read(&recorder->roster, identity->folder, identity->node, true);
    int64_t done = run_folder_publish_done(identity->folder, identity->node,
                                           roster_count_ended(&recorder->roster), &error);
    bool last =
        done >= MAX(identity->rank.world_size, 1) || (done < 0 && identity->rank.world_size <= 1);
    if (!last || !recorder->request->make_report) {
        AUTO_TEXT struct text command = {0};
        text_append_shell_word(&command, identity->folder);
        if (recorder->has_rank_zero)
            notify(recorder->last_link,
                   last ? "to see the report: flopsight report "
                        : "other ranks have not finished; if no report follows: flopsight report ",
                   command.bytes);
        return NULL;
    }
    AUTO_CLOSE int file = run_folder_claim_report(identity->folder, &error);
    if (file == -EEXIST)
        return NULL;
    char *report = recorder->request->make_report(identity->folder);
    int result = file < 0 || !report ? file : file_write_all(file, report, strlen(report));
    if (result < 0 && !recorder->failure_told)
        notify(recorder->last_link, "cannot save " RUN_REPORT_NAME ": ", strerror(-result));
    return report;
}

void recorder_main(const struct run_request *request, const struct run_identity *identity,
                   int listener)
{
    /* Out of the rank's process group, which its launcher may kill while other ranks go on. */
    setsid();
    prctl(PR_SET_NAME, "flopsight-rec");
    const int kept[] = {listener, request->observer_prints ? STDOUT_FILENO : -1};
    close_descriptors_except(kept, COUNT_OF(kept));
    fcntl(listener, F_SETFL, O_NONBLOCK);
    struct recorder recorder = {.request = request,
                                .identity = *identity,
                                .listener = listener,
                                .waiter = epoll_create1(EPOLL_CLOEXEC),
                                .last_link = -1};
    if (epoll_ctl(recorder.waiter, EPOLL_CTL_ADD, listener,
                  &(struct epoll_event){EPOLLIN, {.ptr = &recorder}}) < 0)
        _exit(EXIT_FAILURE);
    serve(&recorder);

    char *report = NULL;
    if (recorder.state == RECORDING) {
        /* Whoever takes the name next must find our ranks in the file. */
        record_flush(recorder.recording.context.writer, NULL);
        staging_copy(&recorder.recording.staging, NULL);
        close(listener);
        recording_close(&recorder.recording);
        tell_of_write_failure(&recorder, recorder.last_link);
        report = identity->nested ? NULL : conclude(&recorder);
    }
    link_send_string(recorder.last_link, LINK_LAST_FAREWELL, report);
    free(report);
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    _exit(EXIT_SUCCESS);
}
