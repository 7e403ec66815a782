#include "init/supervisor/signals.h"

#include <sys/signalfd.h>

#include "init/log/refuse.h"

/* sigfillset() would leave out those that libc keeps for itself, and the apps' libc is another. */
static sigset_t all_signals(void)
{
    sigset_t set;

    memset(&set, 0xff, sizeof(set));
    return set;
}

void signals_block(void)
{
    sigset_t set = all_signals();

    must(sigprocmask(SIG_SETMASK, &set, NULL), "block signals");
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, exit statuses would be lost. */
}

void signals_reset(void)
{
    sigset_t none;

    /* Ignoring discards one that our own last log line raised, which would kill the program. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void signals_check_interrupt(void)
{
    sigset_t waiting;

    must(sigpending(&waiting), "look for signals");
    if (sigismember(&waiting, SIGTERM) || sigismember(&waiting, SIGINT))
        refuse_with(128 + (sigismember(&waiting, SIGTERM) ? SIGTERM : SIGINT), NULL,
                    "stopped before the app started");
}

int signals_open(void)
{
    sigset_t set = all_signals();

    return must(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), "watch signals");
}
