/* Included first in every file of this agent. It keeps the string functions of support.c inside
 * the agent, where they neither replace the job's nor are replaced by them. */
#pragma once

__asm__(".hidden memcpy, memmove, memset, strlen, strncmp");
