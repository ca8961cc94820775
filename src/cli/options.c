#include "cli/options.h"

#include "base/nearest.h"
#include "cli/commands.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#define FIRST_LONG_OPTION 256
#define HELP_INDENT 24

static int argument_rule(const struct option_spec *option)
{
    return !option->argument            ? no_argument
           : option->argument[0] == '[' ? optional_argument
                                        : required_argument;
}

static void print_help(const struct command_spec *spec)
{
    printf("Usage: %s\n\n", spec->usage);
    for (const struct option_spec *option = spec->options;
         option < spec->options + spec->option_count; option++) {
        int used = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        used +=
            printf("--%s%s%s", option->name, argument_rule(option) == optional_argument ? "" : " ",
                   option->argument ?: "");
        printf("%*s %s\n", MAX(HELP_INDENT - used, 0), "", option->help);
    }
    if (spec->wraps_program)
        puts("\nEach option can be set in the environment too, as in FLOPSIGHT_INTERVAL=500.");
}

static void give(struct option_values *values, const char *value, const char *prefix,
                 const char *name)
{
    values->last = value;
    ARRAY_PUSH(values->all, value);
    snprintf(values->origin, sizeof values->origin, "%s%s", prefix, name);
}

static void read_variable(const struct option_spec *option, struct option_values *values)
{
    AUTO_FREE char *name = xasprintf("FLOPSIGHT_%s", option->name);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    const char *value = getenv(name);
    if (!value || !*value)
        return;
    static const char *const noes[] = {"0", "no", "false", "off"};
    static const char *const yeses[] = {"1", "yes", "true", "on"};
    for (size_t i = 0; argument_rule(option) != required_argument && i < COUNT_OF(noes); i++) {
        if (strcasecmp(value, noes[i]) == 0)
            return;
        if (strcasecmp(value, yeses[i]) == 0)
            value = "";
    }
    give(values, value, "", name);
}

static void explain_mistake(const struct command_spec *spec, const char *word, bool lacks_value)
{
    AUTO_FREE char *name = xstrndup(word, strcspn(word, "="));
    struct nearest nearest = {.typed = name + strspn(name, "-")};
    for (size_t i = 0; i < spec->option_count; i++)
        nearest_consider(&nearest, spec->options[i].name);
    if (lacks_value)
        say("%s needs a value", name);
    else if (nearest.count && equals(nearest.names[0], nearest.typed) && starts_with(word, "--"))
        say("%s takes no value", name);
    else if (nearest.count)
        say("there is no option %s; did you mean --%s?", name, nearest.names[0]);
    else
        say("there is no option %s; usage: %s", name, spec->usage);
}

int options_parse(const struct command_spec *spec, int argc, char **argv,
                  struct option_values *values)
{
    AUTO_FREE struct option *table = xcalloc(spec->option_count + 2, sizeof *table);
    AUTO_TEXT struct text letters = {0};
    text_append(&letters, spec->wraps_program ? "+:h" : ":h");
    for (size_t i = 0; i < spec->option_count; i++) {
        const struct option_spec *option = &spec->options[i];
        table[i] = (struct option){option->name, argument_rule(option), NULL,
                                   option->letter ?: FIRST_LONG_OPTION + (int)i};
        if (option->letter)
            text_printf(&letters, "%c%s", option->letter, option->argument ? ":" : "");
        values[i] = (struct option_values){0};
    }
    table[spec->option_count] = (struct option){"help", no_argument, NULL, 'h'};

    for (int found, before = 1; (found = getopt_long(argc, argv, letters.bytes, table, NULL)) != -1;
         before = optind) {
        size_t i = 0;
        while (i < spec->option_count && table[i].val != found)
            i++;
        if (i < spec->option_count) {
            give(&values[i], optarg ?: "", "--", table[i].name);
            continue;
        }
        if (found == 'h')
            print_help(spec);
        else
            explain_mistake(
                spec, argv[optind > before && argv[optind - 1][0] == '-' ? optind - 1 : optind],
                found == ':');
        exit(found == 'h' ? EXIT_SUCCESS : spec->failure_status);
    }
    for (size_t i = 0; spec->wraps_program && i < spec->option_count; i++)
        if (!values[i].last)
            read_variable(&spec->options[i], &values[i]);
    return optind;
}

void options_free(const struct command_spec *spec, struct option_values *values)
{
    for (size_t i = 0; i < spec->option_count; i++)
        ARRAY_FREE(values[i].all);
}

bool option_number(const struct option_values *option, double least, double most, double *result)
{
    if (!option->last)
        return true;
    char *end;
    *result = strtod(option->last, &end);
    if (end > option->last && !end[strspn(end, " \r\n")] && *result >= least && *result <= most)
        return true;
    say("%s must be a number from %.10g to %.10g, not \"%s\"", option->origin, least, most,
        option->last);
    return false;
}

bool option_choice(const struct option_values *option, const char *const *choices, int *result)
{
    if (!option->last)
        return true;
    AUTO_TEXT struct text list = {0};
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(option->last, choices[i]) == 0) {
            *result = i;
            return true;
        }
        text_printf(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    say("%s must be %s, not \"%s\"", option->origin, text_string(&list), option->last);
    return false;
}
