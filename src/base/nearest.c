#include "base/nearest.h"

#include <ctype.h>
#include <string.h>

#define LONGEST_COMPARED 128

/* Edit distance, blind to letter case. */
static size_t distance_between(const char *a, const char *b)
{
    size_t a_length = strnlen(a, LONGEST_COMPARED), b_length = strnlen(b, LONGEST_COMPARED);
    size_t row[LONGEST_COMPARED + 1];
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            size_t best = MIN(diagonal + differs, MIN(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[b_length];
}

void nearest_consider(struct nearest *nearest, const char *name)
{
    size_t distance = distance_between(nearest->typed, name), length = strlen(nearest->typed);
    if (distance > MAX(2, length / 3) && (length < 3 || !strcasestr(name, nearest->typed)))
        return;
    for (size_t i = 0; i < nearest->count; i++)
        if (equals(nearest->names[i], name))
            return;
    size_t place = nearest->count;
    for (; place > 0 && nearest->distances[place - 1] > distance; place--) {
        if (place < NEAREST_KEPT) {
            nearest->names[place] = nearest->names[place - 1];
            nearest->distances[place] = nearest->distances[place - 1];
        }
    }
    if (place < NEAREST_KEPT) {
        nearest->names[place] = name;
        nearest->distances[place] = distance;
        nearest->count = MIN(nearest->count + 1, NEAREST_KEPT);
    }
}

void nearest_suggest(const struct nearest *nearest, struct text *message)
{
    for (size_t i = 0; i < nearest->count; i++) {
        bool last = i + 1 == nearest->count;
        const char *lead = i == 0 ? "; did you mean " : last ? " or " : ", ";
        text_printf(message, "%s%s%s", lead, nearest->names[i], last ? "?" : "");
    }
}
