#include "cli/doctor.h"

#include "cli/commands.h"
#include "cli/options.h"
#include "render/render.h"
#include "render/text_layout.h"

#include <stdarg.h>

static void (*const checks[])(struct doctor *) = {
    check_sampling, check_counters, check_flop_counters, check_exact, check_amd_gpus, check_nvidia};

enum { OPTION_FORMAT, OPTION_LOOPS };
static const struct option_spec options[] = {
    {"format", 0, "F", "text or json (default: text)"},
    {"loops", 0, NULL, "only run the loops of known work, and print their FLOPs"}};
static const struct command_spec spec = {"flopsight doctor [options]", options, COUNT_OF(options),
                                         false, EXIT_USAGE};
static const struct column columns[] = {
    {"name", NULL, COLUMN_TEXT}, {"verdict", NULL, COLUMN_TEXT}, {"detail", NULL, COLUMN_TEXT}};

void doctor_find(struct doctor *doctor, const char *what, enum verdict verdict, const char *format,
                 ...)
{
    static const char *const verdicts[] = {"yes", "no", "WRONG"};
    struct error detail;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail.message, sizeof detail.message, format, arguments);
    va_end(arguments);
    table_add_row(
        doctor->findings, true,
        (struct cell[]){cell_text(what), cell_text(verdicts[verdict]), cell_text(detail.message)});
    doctor->anything_wrong |= verdict == VERDICT_WRONG;
}

static void print_text(const struct table *findings)
{
    puts("What flopsight can measure on this machine, as this user");
    for (size_t row = 0; row < table_row_count(findings); row++) {
        const struct cell *cells = table_row(findings, row);
        AUTO_FREE char *lead = xasprintf("  %-5s  %-22s ", cells[1].text, cells[0].text);
        layout_paragraph(stdout, lead, cells[2].text);
    }
}

int command_doctor(int argc, char **argv)
{
    static const char *const formats[] = {"text", "json", NULL};
    struct option_values values[COUNT_OF(options)];
    bool has_operand = options_parse(&spec, argc, argv, values) < argc;
    options_free(&spec, values);
    int as_json = 0;
    if (has_operand)
        say("usage: %s", spec.usage);
    if (has_operand || !option_choice(&values[OPTION_FORMAT], formats, &as_json))
        return EXIT_USAGE;
    if (values[OPTION_LOOPS].last)
        return printf("%.0f\n", doctor_run_loops(0)) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;

    struct doctor doctor = {0};
    struct error error;
    if (engine_new_installed(hardware_of_this_machine(), &doctor.engine, &error) < 0) {
        say("%s", error.message);
        return EXIT_FAILURE;
    }
    doctor.findings = table_new("findings", "Findings", columns, COUNT_OF(columns));
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        checks[i](&doctor);
    if (as_json) {
        json_draw_rows(doctor.findings, stdout);
        putchar('\n');
    } else {
        print_text(doctor.findings);
    }
    table_free(doctor.findings);
    engine_free(doctor.engine);
    return doctor.anything_wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
