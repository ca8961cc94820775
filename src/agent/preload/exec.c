/* Carries the agent into the programs that the job starts, whatever environment it gives them.
 * These run after vfork() too, so they use only the stack. */
#include "agent/preload/preload.h"
#include "base/raw_syscall.h"

#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_PREFIX "LD_PRELOAD="
#define SHELL "/bin/sh"
/* Quoting can make a command four times as long, and the kernel takes 128 KiB in one argument. */
#define COMMAND_LIMIT 16384

/* glibc declares it from 2.34. */
int execveat(int, const char *, char *const[], char *const[], int); /* NOLINT */

static struct {
    __typeof__(&execve) execve, execvpe;
    __typeof__(&fexecve) fexecve;
    __typeof__(&execveat) execveat;
    __typeof__(&posix_spawn) posix_spawn, posix_spawnp;
    __typeof__(&system) system;
    __typeof__(&popen) popen;
} next;

void exec_wrappers_start(void)
{
    next.execve = NEXT(execve);
    next.execvpe = NEXT(execvpe);
    next.fexecve = NEXT(fexecve);
    next.execveat = NEXT(execveat);
    next.posix_spawn = NEXT(posix_spawn);
    next.posix_spawnp = NEXT(posix_spawnp);
    next.system = NEXT(system);
    next.popen = NEXT(popen);
    /* An older glibc lacks one, and the job must not find our error. */
    if (!next.execveat)
        dlerror();
}

static bool can_follow(int folder, const char *path)
{
    preload_start();
    /* Either can be out of reach by now: behind a chroot, or as another user. */
    if (!path || !preload_paths.library[0] ||
        raw_syscall(SYS_faccessat, AT_FDCWD, preload_paths.library, R_OK) != 0 ||
        raw_syscall(SYS_faccessat, AT_FDCWD, preload_paths.memory, R_OK | W_OK) != 0)
        return false;
    enum preload_obstacle obstacle = preload_obstacle(folder, path);
    if (obstacle != OBSTACLE_NONE && obstacle != OBSTACLE_NO_PROGRAM)
        agent_left_behind(path, obstacle);
    return obstacle == OBSTACLE_NONE;
}

static bool can_follow_by_name(const char *name)
{
    char path[PATH_MAX];
    char **search = environment_find(environ, "PATH");
    preload_start();
    return preload_paths.library[0] &&
           find_program(name, search ? strchr(*search, '=') + 1 : NULL, path) &&
           can_follow(AT_FDCWD, path);
}

static bool can_follow_descriptor(int descriptor)
{
    char path[] = "/proc/self/fd/0000000000";
    write_decimal(strchr(path, '0'), descriptor);
    return can_follow(AT_FDCWD, path);
}

static size_t count_entries(char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static size_t room_needed(char *const *environment)
{
    char **preload = environment_find(environment, "LD_PRELOAD");
    return (count_entries(environment) + 3) * sizeof(char *) + (preload ? strlen(*preload) : 0) +
           sizeof PRELOAD_PREFIX + strlen(preload_paths.library) + strlen(agent_variable) +
           strlen(preload_paths.memory) + 4;
}

static char *const *add_agent(char *const *environment, void *room)
{
    size_t count = count_entries(environment);
    char **list = room, *strings = (char *)(list + count + 3);
    char **preload = environment_find(environment, "LD_PRELOAD");
    for (size_t i = 0; i < count; i++)
        list[i] = environment[i];

    list[preload ? (size_t)(preload - environment) : count++] = strings;
    strings = preload ? stpcpy(stpcpy(strings, *preload), ":") : stpcpy(strings, PRELOAD_PREFIX);
    strings = stpcpy(strings, preload_paths.library) + 1;
    list[count++] = strings;
    stpcpy(stpcpy(stpcpy(strings, agent_variable), "="), preload_paths.memory);
    list[count] = NULL;
    return list;
}

#define ADD_AGENT_IF(condition, environment)                                                       \
    if (condition) {                                                                               \
        void *room = alloca(room_needed(environment));                                             \
        (environment) = add_agent(environment, room);                                              \
    }

static int run_path(const char *path, char *const argv[], char *const envp[])
{
    ADD_AGENT_IF(can_follow(AT_FDCWD, path), envp)
    return next.execve(path, argv, envp);
}

static int run_name(const char *file, char *const argv[], char *const envp[])
{
    ADD_AGENT_IF(can_follow_by_name(file), envp)
    return next.execvpe(file, argv, envp);
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
    return run_path(path, argv, envp);
}

EXPORT int execv(const char *path, char *const argv[])
{
    return run_path(path, argv, environ);
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return run_name(file, argv, envp);
}

EXPORT int execvp(const char *file, char *const argv[])
{
    return run_name(file, argv, environ);
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
    ADD_AGENT_IF(can_follow_descriptor(fd), envp)
    return next.fexecve(fd, argv, envp);
}

EXPORT int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    ADD_AGENT_IF(path[0] ? can_follow(fd, path) : can_follow_descriptor(fd), envp)
    return next.execveat(fd, path, argv, envp, flags);
}

static int run_list(__typeof__(&run_path) run, const char *program, const char *first, va_list rest,
                    bool has_environment)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    return run(program, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define LIST_WRAPPER(name, program, run, has_environment)                                          \
    EXPORT int name(const char *(program), const char *arg, ...)                                   \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, arg);                                                                       \
        int result = run_list(run, program, arg, rest, has_environment);                           \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LIST_WRAPPER(execl, path, run_path, false)
LIST_WRAPPER(execle, path, run_path, true)
LIST_WRAPPER(execlp, file, run_name, false)

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *file_actions,
                       const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    ADD_AGENT_IF(can_follow(AT_FDCWD, path), envp)
    return next.posix_spawn(pid, path, file_actions, attrp, argv, envp);
}

EXPORT int posix_spawnp(pid_t *pid, const char *file,
                        const posix_spawn_file_actions_t *file_actions,
                        const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    ADD_AGENT_IF(can_follow_by_name(file), envp)
    return next.posix_spawnp(pid, file, file_actions, attrp, argv, envp);
}

/* system() and popen() pass on the process's own environment, which must not change under other
 * threads. So their shell is told to start a second one that has the agent. */
static size_t shell_room_needed(const char *command)
{
    if (!can_follow(AT_FDCWD, SHELL) || !command || strlen(command) > COMMAND_LIMIT)
        return 0;
    size_t quotes = 0;
    for (const char *at = command; *at; at++)
        quotes += *at == '\'';
    return strlen(command) + 3 * quotes + 4 * strlen(preload_paths.library) +
           strlen(preload_paths.memory) + 256;
}

static char *append_quoted(char *end, const char *word)
{
    *end++ = '\'';
    for (; *word; word++) {
        if (*word == '\'')
            end = stpcpy(end, "'\\'");
        *end++ = *word;
    }
    return stpcpy(end, "'");
}

static const char *through_second_shell(const char *command, char *room)
{
    char *end = stpcpy(room, SECOND_SHELL_PREFIX);
    end = stpcpy(append_quoted(end, preload_paths.library), " ");
    end = append_quoted(stpcpy(stpcpy(end, agent_variable), "="), preload_paths.memory);
    end = append_quoted(stpcpy(end, "; exec " SHELL " -c -- "), command);
    stpcpy(end, " sh");
    return room;
}

EXPORT int system(const char *command)
{
    size_t size = shell_room_needed(command);
    char room[size + 1];
    return next.system(size ? through_second_shell(command, room) : command);
}

EXPORT FILE *popen(const char *command, const char *modes)
{
    size_t size = shell_room_needed(command);
    char room[size + 1];
    FILE *stream = next.popen(size ? through_second_shell(command, room) : command, modes);
    if (stream && agent_saw_popen)
        agent_saw_popen(stream);
    return stream;
}
