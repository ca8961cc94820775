#include "table/unicode.h"

#include "base/text.h"

#include <locale.h>
#include <wchar.h>

#define LAST_CODE_POINT 0x10ffff

/* Gives 0 for an invalid byte, and a width of -1 for a control character. The output is UTF-8
 * whatever the user's locale. */
static size_t decode(const char *text, int *width)
{
    static locale_t utf8;
    if ((unsigned char)*text < 0x80) {
        *width = *text < ' ' || *text == 0x7f ? -1 : 1;
        return 1;
    }
    utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);
    wchar_t character = 0;
    size_t size = mbrtowc(&character, text, 4, &(mbstate_t){0});
    *width = wcwidth(character);
    uselocale(previous);
    return size <= 4 && character <= LAST_CODE_POINT ? size : 0;
}

static char *escape(const char *bytes, bool controls_too)
{
    struct text copy = {0};
    const char *clean_from = bytes;
    while (*bytes) {
        int width;
        size_t size = decode(bytes, &width);
        if (size && (width >= 0 || !controls_too)) {
            bytes += size;
            continue;
        }
        text_append_bytes(&copy, clean_from, bytes - clean_from);
        if (*bytes == '\n')
            text_append(&copy, "\\n");
        else
            text_printf(&copy, "\\x%02x", (unsigned char)*bytes);
        clean_from = ++bytes;
    }
    if (!copy.length && !controls_too)
        return NULL;
    text_append(&copy, clean_from);
    return text_take(&copy);
}

char *unicode_repair(const char *bytes)
{
    return escape(bytes, false);
}

char *unicode_printable(const char *bytes)
{
    return escape(bytes, true);
}

size_t unicode_next(const char *text, int *width)
{
    size_t size = decode(text, width);
    *width = MAX(*width, 0);
    return MAX(size, 1);
}

int unicode_width(const char *text)
{
    int total = 0;
    for (int width; *text; total += width)
        text += unicode_next(text, &width);
    return total;
}
