#include "init/supervisor/keeper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "init/log/refuse.h"
#include "init/os/tree.h"
#include "init/supervisor/descendants.h"
#include "init/supervisor/signals.h"
#include "init/supervisor/stdio.h"

/* The command stays in our process group, so the terminal has sent it these itself. */
static bool came_from_terminal(const siginfo_t *info)
{
    return info->si_code == SI_KERNEL && info->si_signo != SIGHUP;
}

static noreturn void keep(pid_t supervisor_pid, const char *folder)
{
    sigset_t awaited;
    siginfo_t info;
    int status;

    stdio_release(STDIN_FILENO);
    stdio_release(STDOUT_FILENO);

    /* Ctrl-Z must stop us too, or the shell would not notice it. */
    sigfillset(&awaited);
    sigdelset(&awaited, SIGTSTP);
    sigdelset(&awaited, SIGTTIN);
    sigdelset(&awaited, SIGTTOU);
    sigprocmask(SIG_SETMASK, &awaited, NULL);
    for (;;) {
        if (sigwaitinfo(&awaited, &info) < 0)
            continue;
        if (info.si_signo != SIGCHLD && !came_from_terminal(&info))
            kill(supervisor_pid, info.si_signo);
        if (info.si_signo != SIGCHLD || waitpid(supervisor_pid, &status, WNOHANG | WUNTRACED) <= 0)
            continue;
        if (!WIFSTOPPED(status))
            break;
        kill(supervisor_pid, SIGCONT); /* Stopped, it would never time the command out. */
    }
    descendants_kill();
    if (folder)
        tree_remove(folder);
    _exit(exit_code_of(status));
}

int keeper_start(const char *folder)
{
    int lifeline[2];

    must(pipe2(lifeline, O_CLOEXEC), "make a pipe");
    must(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "become a subreaper");
    pid_t pid = must(fork(), "start a process");
    if (pid > 0)
        keep(pid, folder);
    close(lifeline[1]);
    return lifeline[0];
}
