#include "unit.h"

#include "source/counters/counting.h"
#include "source/counters/known_work.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static struct plan *plan_for(struct hardware *hardware, const char *list)
{
    struct engine *engine;
    struct selection selection = {0};
    assert_int_equal(engine_new(hardware, SOURCE_DIR "/catalog", &engine, NULL), 0);
    assert_int_equal(engine_select(engine, list, &selection, NULL), 0);
    struct plan *plan = plan_new(engine, &selection);
    ARRAY_FREE(selection);
    engine_free(engine);
    return plan;
}

TEST(a_thread_counts_the_pages_that_it_touches)
{
    enum { PAGES = 1000 };
    size_t page = sysconf(_SC_PAGESIZE);
    struct plan *plan = plan_for(hardware_of_this_machine(), "task-clock,page-faults");
    struct counting *counting = counting_open(plan, COUNT_THREAD, 0);
    bool refused = counting->columns[1].failure;
    struct reading readings[2] = {0};
    char *memory =
        mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, PAGES * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++)
        memory[i * page] = 1;
    counting_read(counting, readings);
    counting_close(counting);
    plan_free(plan);
    if (refused)
        skip();
    /* A sanitizer's shadow memory adds a page for every eight. */
    assert_in_range(readings[1].count, PAGES, PAGES + PAGES / 5);
    assert_true(readings[0].count > 0 && count_scale(readings[1]).coverage == 1);
}

/* Sends the descriptor, or receives one in its place. */
static bool pass_descriptor(int channel, int *descriptor, bool sends)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[]){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), descriptor, sizeof(int));
    bool passed = (sends ? sendmsg(channel, &message, 0) : recvmsg(channel, &message, 0)) == 1;
    memcpy(descriptor, CMSG_DATA(header), sizeof(int));
    return passed;
}

TEST(another_process_reads_a_job_after_it_has_ended)
{
    struct plan *plan = plan_for(hardware_of_this_machine(), "page-faults");
    int channel[2], descriptor = -1;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, channel), 0);
    if (fork() == 0) {
        if (pass_descriptor(channel[1], counting_open(plan, COUNT_JOB, 0)->descriptors, true))
            execlp("sh", "sh", "-c", "for i in 1 2 3 4 5 6 7 8 9 10; do env true; done", NULL);
        _exit(1);
    }
    close(channel[1]);
    bool allowed = pass_descriptor(channel[0], &descriptor, false);
    wait(NULL);
    struct counting *counting = counting_adopt(plan, COUNT_JOB, &descriptor);
    struct reading reading = {0};
    counting_read(counting, &reading);
    counting_close(counting);
    plan_free(plan);
    if (!allowed)
        skip();
    /* Twenty programs start, and none does so with fewer than twenty faults. */
    assert_true(reading.count > 400 && count_scale(reading).coverage == 1);
}

/* A descriptor that gives one reading of a group of one, as the kernel would. */
static int counter_double(uint64_t count, uint64_t enabled, uint64_t running)
{
    int ends[2];
    uint64_t group[] = {1, enabled, running, count};
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], group, sizeof group), sizeof group);
    close(ends[1]);
    return ends[0];
}

TEST(time_on_the_other_kind_of_core_is_not_multiplexing)
{
    struct plan *plan = plan_for(hardware_new("cpu", "GenuineIntel-6-AA-4"), "cycles");
    assert_int_equal(plan->slots.count, 4);
    /* 70% of the time on one kind, always counting; 30% on the other, counting half of that. */
    int descriptors[] = {counter_double(1, 10000, 7000), counter_double(500, 10000, 7000),
                         counter_double(1, 10000, 3000), counter_double(100, 10000, 1500)};
    struct counting *counting = counting_adopt(plan, COUNT_JOB, descriptors);
    struct reading readings[4] = {0};
    counting_read(counting, readings);
    struct count whole = count_scale(readings[1]), half = count_scale(readings[3]);
    assert_true(whole.value == 500 && whole.coverage == 1);
    assert_true(half.value == 200 && half.coverage == 0.5);
    assert_true(count_add(whole, half).value == 700 && count_add(whole, half).coverage == 0.85);

    /* The doubles are now empty, as a pinned counter is that has lost its place. */
    struct reading before = readings[1];
    counting_read(counting, readings);
    assert_true(count_scale(reading_since(readings[1], before)).coverage == 0);
    counting_close(counting);
    plan_free(plan);
}

static double lane_of(const unsigned char *sums, int precision, int lane)
{
    union {
        double fp64;
        float fp32;
        uint16_t fp16;
    } value;
    memcpy(&value, sums + lane * precision / 8, precision / 8);
    if (precision == 16)
        return value.fp16 ? ldexp(1024 + value.fp16 % 1024, value.fp16 / 1024 - 25) : 0;
    return precision == 64 ? value.fp64 : value.fp32;
}

TEST(known_work_does_the_operations_that_it_claims)
{
    size_t count;
    for (const struct known_work *work = known_work_list(&count); count--; work++) {
        if (!known_work_can_run(work))
            continue;
        unsigned char sums[KNOWN_WORK_VECTOR_BYTES];
        double claimed = known_work_run(work, 1000, sums), additions = 0;
        for (int lane = 0; work->precision && lane < (int)sizeof sums * 8 / work->precision; lane++)
            additions += lane_of(sums, work->precision, lane);
        assert_int_equal(claimed, additions * (strstr(work->name, "FMA") ? 2 : 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_counts_the_pages_that_it_touches),
        cmocka_unit_test(another_process_reads_a_job_after_it_has_ended),
        cmocka_unit_test(time_on_the_other_kind_of_core_is_not_multiplexing),
        cmocka_unit_test(known_work_does_the_operations_that_it_claims),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
