#include "metric/source.h"

#include "base/file.h"
#include "metric/json.h"
#include "metric/names.h"

#include <string.h>

int source_read(const char *path, struct source *source, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    AUTO_TEXT struct text content = {0};
    int result = file_read(path, SOURCE_SIZE_LIMIT, &content, error);
    if (result < 0)
        return result;
    const char *text = text_string(&content);
    if (strlen(text) != content.length)
        return error_set(error, EINVAL, "%s has NUL bytes, as UTF-16 does; save it as UTF-8", path);
    if (starts_with(text, byte_order_mark))
        text += strlen(byte_order_mark);
    *source = (struct source){.path = xstrdup(path), .text = xstrdup(text)};
    return 0;
}

void source_free(struct source *source)
{
    free(source->path);
    free(source->text);
}

int source_parse_json(struct source *source, json_t **root, struct error *error)
{
    json_error_t fault;
    source->json = true;
    *root = json_loads(source->text, JSON_REJECT_DUPLICATES, &fault);
    if (!*root)
        return error_set(error, EINVAL, "%s:%d:%d: %s", source->path, fault.line, fault.column,
                         fault.text);
    return 0;
}

static int is_json_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && ends_with(entry->d_name, ".json");
}

void list_json_files(const char *folder, struct pool *paths)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_json_file, versionsort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path =
            xasprintf("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", entries[i]->d_name);
        pool_add(paths, path);
        free(entries[i]);
    }
}

void place_seek_key(struct place *place, const char *key)
{
    const char *text = place->source->text;
    size_t length = strlen(key);
    for (const char *at = text + place->offset; (at = strchr(at, '"')); at++) {
        if (strncasecmp(at + 1, key, length) != 0 || at[length + 1] != '"')
            continue;
        const char *colon = at + length + 2 + strspn(at + length + 2, " \t\r\n");
        if (*colon == ':') {
            const char *value = colon + 1 + strspn(colon + 1, " \t\r\n");
            place->offset = value + (*value == '"') - text;
            return;
        }
    }
}

int place_blame(struct place place, size_t offset, struct error *error)
{
    if (!error || !place.source)
        return -EINVAL;
    const char *text = place.source->text, *fault = text + place.offset;
    for (; offset && *fault; offset--)
        fault += place.source->json && *fault == '\\' ? strnlen(fault, fault[1] == 'u' ? 6 : 2) : 1;
    size_t line = 1, column = 1;
    for (const char *at = text; at < fault; at++) {
        if (*at == '\n' || (*at == '\r' && at[1] != '\n')) {
            line++;
            column = 1;
        } else {
            column += (*at & 0xc0) != 0x80;
        }
    }
    if (place.source->path)
        return error_set(error, EINVAL, "%s:%zu:%zu: %s", place.source->path, line, column,
                         error->message);
    return error_set(error, EINVAL, "'%.200s', column %zu: %s", text, column, error->message);
}

bool line_next(struct line *line)
{
    while (line->source->text[line->next]) {
        size_t start = line->next, length = strcspn(line->source->text + start, "\r\n");
        line->next += length + (line->source->text[start + length] != '\0');
        free(line->buffer);
        line->buffer = xstrndup(line->source->text + start, length);
        line->text = trim(line->buffer);
        line->place = (struct place){line->source, start + (line->text - line->buffer)};
        if (*line->text && *line->text != '#')
            return true;
    }
    return false;
}

void line_free(struct line *line)
{
    free(line->buffer);
}
