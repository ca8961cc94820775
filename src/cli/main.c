#include "base/file.h"
#include "base/memory.h"
#include "base/nearest.h"
#include "cli/commands.h"
#include "table/unicode.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"run", "run a program and report what it did with the machine", command_run},
    {"report", "show a recorded run", command_report},
    {"monitor", "watch the whole machine by core, socket and system", command_monitor},
    {"list", "list the counters, metrics or sets that can be asked for", command_list},
    {"doctor", "say what can be measured here, and how to get the rest", command_doctor},
};

void say(const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* One write, so that the lines of many ranks do not mix. */
    AUTO_FREE char *printable = unicode_printable(message);
    AUTO_FREE char *line = xasprintf("flopsight: %s\n", printable);
    file_write_all(STDERR_FILENO, line, strlen(line));
}

static void print_help(FILE *out)
{
    fputs("Usage: flopsight COMMAND [options]\n\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nFor a command's options: flopsight COMMAND --help\n", out);
}

int main(int argc, char **argv)
{
    if (argc < 2 || equals(argv[1], "--help") || equals(argv[1], "-h") || equals(argv[1], "help")) {
        print_help(argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_USAGE : EXIT_SUCCESS;
    }
    if (equals(argv[1], "--version")) {
        puts("flopsight " FLOPSIGHT_VERSION);
        return EXIT_SUCCESS;
    }
    struct nearest nearest = {.typed = argv[1]};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (equals(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
        nearest_consider(&nearest, commands[i].name);
    }
    AUTO_TEXT struct text hint = {0};
    nearest_suggest(&nearest, &hint);
    say("there is no command \"%s\"%s", argv[1],
        hint.length ? hint.bytes : "; to run a program: flopsight run -- PROGRAM");
    return EXIT_USAGE;
}
