#pragma once

/* How far a value can be trusted, strongest first. */
enum status { STATUS_MEASURED, STATUS_ESTIMATED, STATUS_UNAVAILABLE };

static inline enum status status_weakest(enum status a, enum status b)
{
    return a > b ? a : b;
}

static inline const char *status_name(enum status status)
{
    static const char *const names[] = {"measured", "estimated", "unavailable"};
    return names[status];
}
