/* Included first in every file of a preloaded agent. It keeps the functions of strings.c inside the
 * agent, where they neither replace the job's nor are replaced by them. */
#pragma once

__asm__(".hidden memccpy, memcpy, memmove, memrchr, memset, stpcpy, strchr, strcpy, strcspn, "
        "strlen, strncmp, strnlen, strspn, strstr");
