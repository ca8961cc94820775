#include "recorder/recording.h"

#include "base/clock.h"
#include "host/cpu.h"
#include "record/folder.h"
#include "source/code/code.h"

#include <sys/wait.h>

/* Under a second, so that with the time it takes to drain, a kill loses no more than one. */
#define FLUSH_INTERVAL (800 * MILLISECOND)
#define FIRST_FLUSH (20 * MILLISECOND)
#define COPY_INTERVAL (60 * SECOND)
#define SHORTEST_INTERVAL (100 * MILLISECOND)
#define LONGEST_INTERVAL (60 * SECOND)
/* The interval doubles each time the job's age does, once it has this many points. */
#define POINTS_PER_DOUBLING 40
/* Reading thousands of threads is slow, and may take at most one part in this many of a core. */
#define TICK_COST_DIVISOR 500

#define CALL_SOURCES(recording, operation, ...)                                                    \
    for (size_t i_ = 0; all_sources[i_]; i_++)                                                     \
        if ((recording)->sources[i_] && all_sources[i_]->operation)                                \
    all_sources[i_]->operation((recording)->sources[i_], ##__VA_ARGS__)

static void write_header(struct record_writer *writer, const struct run_request *request,
                         const struct run_identity *identity, int64_t start_time)
{
    struct cpu_identity cpu;
    cpu_identify(&cpu);
    Rec__Header header = REC__HEADER__INIT;
    header.flopsight_version = (char *)FLOPSIGHT_VERSION;
    header.host = (char *)identity->node;
    header.start_time_ns = start_time;
    header.command = request->command;
    while (header.command[header.n_command])
        header.n_command++;
    header.job = (char *)identity->rank.job;
    header.cpu_model = cpu.model_name;
    header.online_cpus = cpu.online_cpus;
    header.nested = identity->nested;
    record_write(writer, &header.base);
}

void recording_recover(const struct run_request *request, const struct run_identity *identity)
{
    struct staging staging = {.folder = request->tmpdir, .key = identity->key};
    run_files files = {0};
    run_folder_list(identity->folder, identity->node, &files, NULL);
    ARRAY_FOR_EACH(file, files)
        staging_recover(&staging, file->path);
    staging_close(&staging, NULL);
    run_files_free(&files);
}

static void start_observer(struct recording *recording, const struct run_identity *identity)
{
    const struct rank_identity *rank = &identity->rank;
    recording->observed = (struct observed_run){identity->folder, identity->node,
                                                rank->world_size > MAX(rank->local_size, 1),
                                                &recording->staging, &recording->notice};
    recording->observer_state = recording->observer->open(&recording->observed);
    record_writer_observe(recording->context.writer, recording->observer->visit,
                          recording->observer_state);
}

int recording_open(struct recording *recording, const struct run_request *request,
                   const struct run_identity *identity, int waiter, struct error *error)
{
    AUTO_FREE char *path = NULL;
    int file = run_folder_create_file(identity->folder, identity->node, &path, error);
    if (file < 0)
        return file;
    struct staging staging = {.folder = request->tmpdir, .key = identity->key};
    struct error refusal;
    if (staging_add(&staging, &file, path, &refusal) < 0)
        staging.folder = NULL;
    int64_t now = clock_now();
    struct record_writer *writer = record_writer_new(file, path, now);
    *recording = (struct recording){
        .context = {&request->sources, writer, &recording->processes, now, waiter,
                    code_new(writer)},
        .processes = {.writer = writer},
        .next_tick = now + (request->sources.interval_ns ?: SHORTEST_INTERVAL),
        .next_flush = NEVER,
        .copy_interval = COPY_INTERVAL,
        .staging = staging,
        .observer = request->observer,
    };
    if (request->tmpdir && !staging.folder)
        error_describe(&recording->notice, 0, "%s; writing to the run folder instead",
                       refusal.message);
    if (recording->observer)
        start_observer(recording, identity);
    write_header(writer, request, identity, clock_read(CLOCK_REALTIME));
    record_flush(writer, &recording->failure);
    for (size_t i = 0; all_sources[i]; i++)
        recording->sources[i] = all_sources[i]->open(&recording->context);
    return 0;
}

struct launch *recording_add_launch(struct recording *recording, int link, pid_t wrapper,
                                    const struct link_hello *hello)
{
    struct record_writer *writer = recording->context.writer;
    int64_t now = clock_now();
    Rec__Launch record = REC__LAUNCH__INIT;
    record.time = record_time(writer, now);
    record.pid = hello->job;
    record.rank = hello->rank.rank;
    record.world_size = hello->rank.world_size;
    record.launcher = (char *)hello->rank.launcher;
    record.resumed = hello->resumed;
    record.allowed_cpus = CPU_COUNT_S(sizeof hello->allowed_cpus, hello->allowed_cpus.sets);

    struct launch *launch = *ARRAY_PUSH(recording->launches, NEW(struct launch));
    *launch = (struct launch){.number = record_write(writer, &record.base),
                              .wrapper = wrapper,
                              .pid = hello->job,
                              .allowed_cpus = hello->allowed_cpus,
                              .rank = hello->rank,
                              .possible_cpus = hello->possible_cpus,
                              .resumed = hello->resumed};
    if (!process_discover(&recording->processes, hello->job, launch))
        process_started(&recording->processes, hello->job, wrapper, launch, now);
    recording->next_flush = MIN(recording->next_flush, now + FIRST_FLUSH);

    for (uint32_t i = 0; all_sources[i]; i++) {
        struct handover offer = {0};
        if (recording->sources[i] && all_sources[i]->offer) {
            all_sources[i]->offer(recording->sources[i], launch, &offer);
            link_send(link, LINK_OFFER, i, &offer);
        }
        handover_free(&offer);
    }
    return launch;
}

void recording_hear(struct recording *recording, struct launch *launch,
                    struct link_message *message)
{
    void *source = recording->sources[message->source];
    const struct source_ops *ops = source ? all_sources[message->source] : NULL;
    __typeof__(ops->adopt) operation = !ops                               ? NULL
                                       : message->kind == LINK_ATTACHMENT ? ops->adopt
                                                                          : ops->hear;
    if (operation)
        operation(source, launch, &message->content);
}

static int64_t drain(struct recording *recording, int64_t now)
{
    int64_t deadline = NEVER;
    for (size_t i = 0; all_sources[i]; i++) {
        bool drains = recording->sources[i] && all_sources[i]->drain;
        int64_t next = drains ? all_sources[i]->drain(recording->sources[i], now) : NEVER;
        deadline = MIN(deadline, next);
    }
    process_table_read_ranks(&recording->processes);
    return deadline;
}

static void write_launch_end(struct record_writer *writer, const struct launch *launch,
                             const struct link_exit *exit)
{
    Rec__LaunchEnd record = REC__LAUNCH_END__INIT;
    record.launch = launch->number;
    record.time = record_time(writer, exit->ended);
    record.wall_ns = exit->ended - exit->started;
    record.signal = WIFSIGNALED(exit->wait_status) ? WTERMSIG(exit->wait_status) : 0;
    record.exit_status = record.signal ? 128 + record.signal : WEXITSTATUS(exit->wait_status);
    record.user_ns = timeval_ns(exit->usage.ru_utime);
    record.system_ns = timeval_ns(exit->usage.ru_stime);
    record.largest_resident_bytes = exit->usage.ru_maxrss * (int64_t)KIB;
    record.minor_faults = exit->usage.ru_minflt;
    record.major_faults = exit->usage.ru_majflt;
    record.voluntary_switches = exit->usage.ru_nvcsw;
    record.involuntary_switches = exit->usage.ru_nivcsw;
    record_write(writer, &record.base);
}

void recording_end_launch(struct recording *recording, struct launch *launch,
                          const struct link_exit *exit)
{
    drain(recording, clock_now());
    launch->ended = true;
    if (exit) {
        launch->usage = exit->usage;
        write_launch_end(recording->context.writer, launch, exit);
    }
    CALL_SOURCES(recording, release, launch);
}

static void write_out(struct recording *recording)
{
    record_flush(recording->context.writer,
                 recording->failure.message[0] ? NULL : &recording->failure);
}

static void flush(struct recording *recording, int64_t now)
{
    process_table_sweep(&recording->processes, now);
    CALL_SOURCES(recording, flush, now);
    code_sweep(recording->context.code);
    write_out(recording);
    recording->next_flush = now + FLUSH_INTERVAL;
    if (now >= recording->next_copy) {
        staging_copy(&recording->staging,
                     recording->failure.message[0] ? NULL : &recording->failure);
        recording->next_copy = now + recording->copy_interval;
    }
}

void recording_expect_kill(struct recording *recording)
{
    recording->next_flush = recording->next_copy = recording->copy_interval = 0;
}

static void tick(struct recording *recording, int64_t now)
{
    int64_t cost = -clock_read(CLOCK_THREAD_CPUTIME_ID);
    CALL_SOURCES(recording, tick, now);
    cost += clock_read(CLOCK_THREAD_CPUTIME_ID);

    int64_t age = now - recording->context.started,
            interval = recording->context.options->interval_ns;
    if (!interval) {
        int64_t affordable = cost * TICK_COST_DIVISOR / (int64_t)MAX(recording->launches.count, 1);
        int64_t wanted = MAX(age / POINTS_PER_DOUBLING, MIN(affordable, MAX(age / 2, SECOND)));
        for (interval = SHORTEST_INTERVAL; interval * 2 <= MIN(wanted, LONGEST_INTERVAL);)
            interval *= 2;
    }
    recording->next_tick = now + interval - age % interval;
}

int64_t recording_step(struct recording *recording)
{
    int64_t now = clock_now(), deadline = drain(recording, now);
    if (now >= recording->next_tick)
        tick(recording, now);
    if (now >= recording->next_flush)
        flush(recording, now);
    return MIN(deadline, MIN(recording->next_tick, recording->next_flush));
}

void recording_close(struct recording *recording)
{
    /* Flushed first: closing reads DWARF, which can take longer than a scheduler allows. */
    int64_t now = clock_now();
    tick(recording, now);
    flush(recording, now);
    CALL_SOURCES(recording, close);
    code_finish(TAKE(recording->context.code));
    Rec__End end = REC__END__INIT;
    end.time = record_time(recording->context.writer, now);
    record_write(recording->context.writer, &end.base);
    record_finish(recording->context.writer,
                  recording->failure.message[0] ? NULL : &recording->failure);

    record_writer_free(TAKE(recording->context.writer));
    if (recording->observer)
        recording->observer->close(recording->observer_state);
    staging_close(&recording->staging, &recording->notice);
    process_table_free(&recording->processes);
    ARRAY_FOR_EACH(launch, recording->launches)
        free(*launch);
    ARRAY_FREE(recording->launches);
}
