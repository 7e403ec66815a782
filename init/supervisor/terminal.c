/* The app's process group takes the foreground, so Ctrl-C and a resize reach it once, straight from
 * the terminal. SIGTTOU is blocked throughout, so a background process can move the foreground. */
#include <unistd.h>

#include "init/supervisor/supervisor.h"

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
