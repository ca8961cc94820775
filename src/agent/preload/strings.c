/* The agents' own string functions. The job may have replaced the C library's, as sanitizers do. */
#include <stdint.h>
#include <string.h>

typedef uint64_t __attribute__((may_alias, aligned(1))) word;
/* From here the processor's own string instructions are faster than a loop. */
#define LONG_STRING 256

void *memcpy(void *restrict dest, const void *restrict src, size_t n)
{
    char *to = dest;
    const char *from = src;
#ifdef __x86_64__
    if (n >= LONG_STRING)
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(n) : : "memory");
#endif
    for (; n >= sizeof(word); n -= sizeof(word), to += sizeof(word), from += sizeof(word))
        *(word *)to = *(const word *)from;
    while (n--)
        *to++ = *from++;
    return dest;
}

void *memmove(void *dest, const void *src, size_t n)
{
    char *to = dest;
    const char *from = src;
    for (size_t i = 0; i < n; i++) {
        size_t at = to < from ? i : n - 1 - i;
        to[at] = from[at];
    }
    return dest;
}

void *memset(void *s, int c, size_t n)
{
    char *to = s;
#ifdef __x86_64__
    if (n >= 4 * LONG_STRING)
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(n) : "a"(c) : "memory");
#endif
    for (; n >= sizeof(word); n -= sizeof(word), to += sizeof(word))
        *(word *)to = (uint8_t)c * UINT64_C(0x0101010101010101);
    while (n--)
        *to++ = (char)c;
    return s;
}

size_t strlen(const char *s)
{
    size_t length = 0;
    while (s[length])
        length++;
    return length;
}

int strncmp(const char *s1, const char *s2, size_t n)
{
    for (; n && *s1 && *s1 == *s2; n--, s1++)
        s2++;
    return n ? (uint8_t)*s1 - (uint8_t)*s2 : 0;
}

size_t strnlen(const char *string, size_t maxlen)
{
    size_t length = 0;
    while (length < maxlen && string[length])
        length++;
    return length;
}

char *stpcpy(char *restrict dest, const char *restrict src)
{
    while ((*dest = *src++))
        dest++;
    return dest;
}

char *strcpy(char *restrict dest, const char *restrict src)
{
    stpcpy(dest, src);
    return dest;
}

void *memccpy(void *restrict dest, const void *restrict src, int c, size_t n)
{
    char *to = dest;
    for (const char *from = src; n > 0; n--)
        if ((*to++ = *from++) == (char)c)
            return to;
    return NULL;
}

char *strchr(const char *s, int c)
{
    while (*s && *s != (char)c)
        s++;
    return *s == (char)c ? (char *)s : NULL;
}

void *memrchr(const void *s, int c, size_t n)
{
    while (n--)
        if (((const char *)s)[n] == (char)c)
            return (char *)s + n;
    return NULL;
}

size_t strspn(const char *s, const char *accept)
{
    size_t length = 0;
    while (s[length] && strchr(accept, s[length]))
        length++;
    return length;
}

size_t strcspn(const char *s, const char *reject)
{
    size_t length = 0;
    while (!strchr(reject, s[length]))
        length++;
    return length;
}

char *strstr(const char *haystack, const char *needle)
{
    for (size_t length = strlen(needle); strncmp(haystack, needle, length) != 0; haystack++)
        if (!*haystack)
            return NULL;
    return (char *)haystack;
}
