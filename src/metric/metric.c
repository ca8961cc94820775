#include "metric/metric.h"

#include "metric/names.h"

#include <md5.h>
#include <stdio.h>
#include <string.h>

static const char *const usage_names[] = {"ratio", "percentage", "cycles", "time",
                                          "bytes", "items",      "rate"};

const char *metric_usage_name(enum metric_usage usage)
{
    return usage_names[usage];
}

bool metric_usage_parse(const char *name, enum metric_usage *usage)
{
    for (size_t i = 0; i < COUNT_OF(usage_names); i++) {
        if (same_name(name, usage_names[i])) {
            *usage = (enum metric_usage)i;
            return true;
        }
    }
    return false;
}

bool metric_in_group(const struct metric *metric, const char *group)
{
    size_t length = strlen(group);
    for (const char *at = metric->groups; *(at += strspn(at, "; ")); at += strcspn(at, ";"))
        if (strncasecmp(at, group, length) == 0 && strchr(";.", at[length]))
            return true;
    return false;
}

void metric_uuid(const struct metric *metric, char uuid[UUID_SIZE])
{
    /* Ours are RFC 4122's version 3 in the nil name space; GPUPerfAPI's are the bare digest. */
    static const uint8_t nil[16];
    AUTO_FREE char *name = lower_case(metric->full_name);
    const char *text = metric->uuid_text ? metric->uuid_text : name;
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5_CTX context;
    MD5Init(&context);
    MD5Update(&context, nil, metric->uuid_text ? 0 : sizeof nil);
    MD5Update(&context, (const uint8_t *)text, strlen(text));
    MD5Final(digest, &context);
    if (!metric->uuid_text) {
        digest[6] = (digest[6] & 0x0f) | 0x30;
        digest[8] = (digest[8] & 0x3f) | 0x80;
    }
    for (int i = 0; i < MD5_DIGEST_LENGTH; i++)
        uuid += snprintf(uuid, 4, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", digest[i]);
}
