#include "init/supervisor/terminal.h"

#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

static int terminal = -1;

static bool in_foreground(int fd)
{
    return tcgetpgrp(fd) == getpgrp();
}

void terminal_find(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && terminal < 0; fd++)
        if (in_foreground(fd))
            terminal = fd;
}

void terminal_claim(void)
{
    if (terminal >= 0)
        tcsetpgrp(terminal, getpid());
}

void terminal_release(void)
{
    if (terminal >= 0)
        tcsetpgrp(terminal, getpgrp());
}

/* Under a shell, Ctrl-Z suspends the whole job. Where only an init is above us, nobody could type
 * `fg`, so the app carries on, as the first process of a container does. */
void terminal_on_stop(pid_t app, int signal)
{
    sigset_t stop;

    if (terminal < 0 || signal == SIGSTOP)
        return;
    if (getppid() > 1) {
        sigemptyset(&stop);
        sigaddset(&stop, SIGTSTP);
        terminal_release();
        kill(getpid(), SIGTSTP);
        sigprocmask(SIG_UNBLOCK, &stop, NULL);
        sigprocmask(SIG_BLOCK, &stop, NULL);
    }
    if (in_foreground(terminal))
        tcsetpgrp(terminal, app);
    if (signal == SIGTSTP || tcgetpgrp(terminal) == app)
        kill(-app, SIGCONT);
}
