/* delicate MODE: relies on something that a preloaded library could disturb, and exits with 0 if it
 * holds. */
#include <dlfcn.h>
#include <elf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool keeps_loader_error(void)
{
    struct stat file;
    return !dlopen("./absent.so", RTLD_NOW) && stat("absent.so", &file) < 0 && dlerror();
}

static bool runs_program_in_sandbox(void)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0 &&
           execlp("true", "true", NULL) == 0;
}

static bool locks_its_memory(void)
{
    /* Root is above the limit. */
    return setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) == 0 &&
           (geteuid() != 0 || setuid(65534) == 0) && mlockall(MCL_CURRENT) == 0;
}

static bool finds_auxiliary_vector(void)
{
    char **end = environ;
    while (*end)
        end++;
    const Elf64_auxv_t *entry = (void *)(end + 1);
    while (entry->a_type != AT_NULL && entry->a_type != AT_PAGESZ)
        entry++;
    return entry->a_type == AT_PAGESZ && entry->a_un.a_val == (size_t)getpagesize();
}

static bool reads_from_command(void)
{
    static char bytes[1000000];
    FILE *pipe = popen("head -c 1000000 /dev/zero", "r"); /* NOLINT(cert-env33-c) */
    if (!pipe)
        return false;
    size_t count = fread(bytes, sizeof bytes, 1, pipe);
    return pclose(pipe) == 0 && count == 1;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        bool (*holds)(void);
    } modes[] = {{"dlerror", keeps_loader_error},
                 {"sandbox", runs_program_in_sandbox},
                 {"mlockall", locks_its_memory},
                 {"auxv", finds_auxiliary_vector},
                 {"popen", reads_from_command}};
    for (size_t i = 0; argc == 2 && i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            return !modes[i].holds();
    return 2;
}
