/* Takes over the terminal for a live view, and gives it back as it was. */
#include "cli/monitor.h"

#include "base/file.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The alternate screen, without the cursor. */
#define ENTER "\033[?1049h\033[?25l"
#define LEAVE "\033[?25h\033[?1049l"

bool terminal_is_ours(void)
{
    return tcgetpgrp(STDOUT_FILENO) == getpgrp() && !equals(getenv("TERM") ?: "dumb", "dumb");
}

void terminal_enter(struct terminal *terminal)
{
    if (terminal->entered)
        return;
    terminal->entered = true;
    terminal->has_keys = tcgetattr(STDIN_FILENO, &terminal->saved) == 0;
    struct termios by_key = terminal->saved;
    by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    by_key.c_cc[VMIN] = 1;
    if (terminal->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &by_key);
    file_write_all(STDOUT_FILENO, ENTER, strlen(ENTER));
}

void terminal_leave(struct terminal *terminal)
{
    if (terminal->entered)
        file_write_all(STDOUT_FILENO, LEAVE, strlen(LEAVE));
    if (terminal->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal->saved);
    *terminal = (struct terminal){0};
}

void terminal_measure(int *width, int *height)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    *width = size.ws_col ?: 80;
    *height = size.ws_row ?: 24;
}
