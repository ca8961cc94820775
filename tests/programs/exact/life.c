/* exact_life SCENARIO: processes, threads and code that come and go. Each checks what it sees, and
 * does 1000 FLOPs in all. */
#include "scenario.h"

#include "base/macros.h"

#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define PAGE 4096
#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

static char *own_path;

static void hundred(void)
{
    add_times(100);
}

static void reap(pid_t child, int expected)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == expected);
}

static void processes(void)
{
    char *arguments[] = {own_path, (char *)"hundred", NULL}, *no_environment[] = {NULL},
         command[PAGE];
    hundred();
    pid_t child = fork();
    if (!child) {
        hundred();
        raise(SIGKILL);
    }
    reap(child, SIGKILL);
    if (!(child = fork())) {
        hundred();
        execve(own_path, arguments, no_environment);
    }
    reap(child, 0);
    if (!(child = vfork())) { /* NOLINT: it is what is tested */
        execv(own_path, arguments);
        _exit(1);
    }
    reap(child, 0);
    CHECK(posix_spawn(&child, own_path, NULL, NULL, arguments, no_environment) == 0);
    reap(child, 0);
    snprintf(command, sizeof command, "'%s' hundred", own_path);
    CHECK(system(command) == 0); /* NOLINT: it is what is tested */
    add_times(300);
}

static void *add_two(void *unused)
{
    add_times(2);
    return unused;
}

static void threads(void)
{
    pthread_t batch[10];
    for (int round = 0; round < 50; round++) {
        for (size_t i = 0; i < COUNT_OF(batch); i++)
            CHECK(pthread_create(&batch[i], NULL, add_two, NULL) == 0);
        for (size_t i = 0; i < COUNT_OF(batch); i++)
            pthread_join(batch[i], NULL);
    }
}

static void openmp(void)
{
#pragma omp parallel for num_threads(8) schedule(dynamic)
    for (int i = 0; i < 100; i++)
        add_times(10);
}

static ucontext_t contexts[2];

static void coroutine(void)
{
    for (;;) {
        hundred();
        swapcontext(&contexts[1], &contexts[0]);
    }
}

static void coroutines(void)
{
    static char stack[64 * KIB];
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){stack, 0, sizeof stack};
    makecontext(&contexts[1], coroutine, 0);
    for (int i = 0; i < 10; i++)
        swapcontext(&contexts[0], &contexts[1]);
}

/* One addition, and then it gives the value. */
static void write_function(uint8_t *code, int value)
{
    static const uint8_t bytes[] = {0xf2, 0x0f, 0x58, 0xc0, 0xb8, 0, 0, 0, 0, 0xc3};
    memcpy(code, bytes, sizeof bytes);
    memcpy(code + 5, &value, sizeof value);
}

static int call(const uint8_t *code)
{
    return ((int (*)(void))code)();
}

static uint8_t *map(void *place, size_t size, int protection)
{
    return mmap(place, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1,
                0);
}

static void rewritten_code(void)
{
    int file = memfd_create("code", 0);
    CHECK(ftruncate(file, PAGE) == 0);
    uint8_t *writable = map(NULL, PAGE, ALL_ACCESS), *flipped = map(NULL, 2 * PAGE, PROT_NONE);
    uint8_t *written = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    uint8_t *run = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    for (int i = 0; i < 200; i++) {
        write_function(writable, i);
        CHECK(call(writable) == i);
        write_function(written, i);
        CHECK(call(run) == i);

        /* An instruction lies across two pages, of which only the second changes. */
        mprotect(i ? flipped + PAGE : flipped, i ? PAGE : 2 * PAGE, PROT_READ | PROT_WRITE);
        if (!i)
            write_function(flipped + PAGE - 5, i);
        memcpy(flipped + PAGE, &i, sizeof i);
        mprotect(i ? flipped + PAGE : flipped, i ? PAGE : 2 * PAGE, PROT_READ | PROT_EXEC);
        CHECK(call(flipped + PAGE - 5) == i);

        static uint8_t *replaced;
        uint8_t *fresh = map(NULL, PAGE, PROT_READ | PROT_WRITE);
        write_function(fresh, i);
        mprotect(fresh, PAGE, PROT_READ | PROT_EXEC);
        replaced =
            replaced ? mremap(fresh, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, replaced) : fresh;
        CHECK(call(replaced) == i);

        /* incl on the constant of the function that follows it */
        memcpy(writable + 64, (uint8_t[]){0xff, 0x05, 5, 0, 0, 0}, 6);
        write_function(writable + 70, i);
        CHECK(call(writable + 64) == i + 1);
    }
}

static volatile sig_atomic_t handled;
static uint8_t *shared_code;
static pthread_barrier_t turn;

static void count_signal(int number UNUSED)
{
    handled++;
}

static void *use_gs(void *unused)
{
    unsigned short selector = 0;
    hundred();
    __asm__ volatile(".globl at_gs; at_gs: mov %0, %%gs" : : "r"(selector));
    add_times(5000);
    raise(SIGUSR1);
    pthread_barrier_wait(&turn);
    mprotect(shared_code, PAGE, PROT_READ | PROT_WRITE);
    write_function(shared_code, 2);
    mprotect(shared_code, PAGE, PROT_READ | PROT_EXEC);
    return unused;
}

/* The thread's last 5000 are not seen, nor is its change to the other's code. */
static void untranslatable(void)
{
    extern const char at_gs[];
    pthread_t thread;
    printf("%p\n", at_gs);
    signal(SIGUSR1, count_signal);
    shared_code = map(NULL, PAGE, PROT_READ | PROT_WRITE);
    write_function(shared_code, 1);
    mprotect(shared_code, PAGE, PROT_READ | PROT_EXEC);
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&thread, NULL, use_gs, NULL);
    CHECK(call(shared_code) == 1);
    pthread_barrier_wait(&turn);
    pthread_join(thread, NULL);
    CHECK(call(shared_code) == 2 && handled == 1);
    add_times(898);
}

static void raw_exec(void)
{
    add_times(1000);
    syscall(SYS_execve, own_path, (char *[]){own_path, (char *)"hundred", NULL}, environ);
}

static void wait_for_kill(void)
{
    add_times(1000);
    puts("ready");
    fflush(stdout);
    pause();
}

static void two_halves(void)
{
    add_times(500);
    puts("ready");
    fflush(stdout);
    getchar();
    add_times(500);
}

int main(int argc UNUSED, char **argv)
{
    static const struct scenario scenarios[] = {
        {"hundred", hundred},
        {"processes", processes},
        {"threads", threads},
        {"openmp", openmp},
        {"coroutines", coroutines},
        {"rewritten-code", rewritten_code},
        {"untranslatable", untranslatable},
        {"raw-exec", raw_exec},
        {"wait-for-kill", wait_for_kill},
        {"two-halves", two_halves},
    };
    own_path = argv[0];
    return run_scenario(argv[1], scenarios, COUNT_OF(scenarios));
}
