/* The parts of `flopsight monitor`. */
#pragma once

#include "monitor/monitor.h"
#include "monitor/view/formats.h"
#include "monitor/view/live.h"

#include <termios.h>

struct monitor_options {
    struct monitor_request request;
    int64_t iterations; /* 0: no limit */
    char **command;     /* the tail of main()'s argv, or NULL */
    /* Paths; "" for standard output; NULL if not wanted. */
    const char *csv, *json, *prometheus;
    const char *sort;
    bool semicolons, plain, silent;
    struct pool strings;
};

/* monitor_options.c: says what is wrong and gives false. */
bool monitor_options_read(struct monitor_options *options, int argc, char **argv);

struct terminal {
    bool entered, has_keys;
    struct termios saved;
};

/* terminal.c */
bool terminal_is_ours(void);
void terminal_enter(struct terminal *terminal);
void terminal_leave(struct terminal *terminal);
void terminal_measure(int *width, int *height);

struct monitor_output {
    const struct monitor_options *options;
    int csv_file, json_file;
    char *prometheus_draft;
    bool text, live, begun;
    struct pcm_csv csv;
    struct fixed_text json, prometheus;
    struct live_view view;
    struct terminal terminal;
    struct text buffer;
};

/* monitor_output.c */
int monitor_output_open(struct monitor_output *output, const struct monitor_options *options,
                        struct error *error);
int monitor_output_sort(struct monitor_output *output, const struct snapshot *snapshot,
                        struct error *error);
int monitor_output_write(struct monitor_output *output, const struct snapshot *snapshot,
                         struct error *error);
/* Draws the live view again, if it has begun. */
int monitor_output_redraw(struct monitor_output *output, const struct snapshot *snapshot,
                          struct error *error);
/* A live view leaves its last values behind. `snapshot` may be NULL. */
void monitor_output_close(struct monitor_output *output, const struct snapshot *snapshot);
