#include "metric/event_code.h"

#include "metric/names.h"

#include <linux/perf_event.h>
#include <string.h>

bool event_parse_raw(const char *name, uint64_t *config)
{
    if (*name != 'r' && *name != 'R')
        return false;
    const char *digits = name + (starts_with(name + 1, "0x") ? 3 : 1);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    *config = strtoull(digits, NULL, 16);
    return length && length <= 16 && !digits[length];
}

static int encode_terms(const char *pmu, const char *terms, bool may_name_events,
                        struct event_code *code, struct error *error);

static int encode_term(const char *pmu, char *term, bool may_name_events, struct event_code *code,
                       struct error *error)
{
    char *text = strchr(term, '=');
    if (text)
        *text++ = '\0';
    term = trim(term);
    /* These say how perf prints or samples, not what is counted. */
    if (equals(term, "name") || equals(term, "period") || equals(term, "metric-id") ||
        equals(term, "percore"))
        return 0;
    AUTO_TEXT struct text named = {0};
    if (!text && may_name_events && pmu_read_event(pmu, term, &named))
        return encode_terms(pmu, text_string(&named), false, code, error);
    char *end = NULL;
    errno = 0;
    uint64_t value = text ? strtoull(text, &end, strchr(text, 'x') ? 16 : 10) : 1;
    if (text && (end == text || *trim(end) || errno || *text == '-'))
        return error_set(error, EINVAL, "the value of '%s' is '%s', not a number of 64 bits", term,
                         text);
    return pmu_encode_term(pmu, term, value, code->config, error);
}

static int encode_terms(const char *pmu, const char *terms, bool may_name_events,
                        struct event_code *code, struct error *error)
{
    AUTO_FREE char *copy = lower_case(terms);
    int result = 0;
    for (char *rest = copy, *term; result == 0 && (term = strtok_r(rest, ",", &rest));)
        result = encode_term(pmu, term, may_name_events, code, error);
    return result;
}

static void apply_modifiers(const char *modifiers, struct event_code *code)
{
    if (strpbrk(modifiers, "ukh")) {
        code->may_exclude_kernel = false;
        code->exclude_user = !strchr(modifiers, 'u');
        code->exclude_kernel = !strchr(modifiers, 'k');
        code->exclude_hypervisor = !strchr(modifiers, 'h');
    }
    if (strpbrk(modifiers, "GH")) {
        code->exclude_guest = !strchr(modifiers, 'G');
        code->exclude_host = !strchr(modifiers, 'H');
    }
    code->exclude_idle = strchr(modifiers, 'I');
}

int event_encode(const char *pmu, bool hybrid, const struct generic_event *generic,
                 const char *terms, const char *modifiers, struct event_code *code,
                 struct error *error)
{
    *code = (struct event_code){.may_exclude_kernel = !generic || !generic->in_kernel};
    apply_modifiers(modifiers, code);
    bool names_its_pmu = !generic || (hybrid && generic->type != PERF_TYPE_SOFTWARE);
    if (names_its_pmu && !pmu_read_type(pmu, &code->type))
        return error_set(error, ENODEV, "cannot read the type of the PMU %s", pmu);
    if (generic) {
        /* The upper half tells the kernel which kind of core is meant. */
        code->config[0] = generic->config | (uint64_t)code->type << 32;
        code->type = generic->type;
    }
    return encode_terms(pmu, terms, true, code, error);
}
