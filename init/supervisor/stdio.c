#include "init/supervisor/stdio.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/os/process.h"
#include "policy/util/base.h"

static struct loan {
    int fd;
    gid_t group;
    mode_t mode;
} loans[6];
static size_t loan_count;

void stdio_share(int fd, gid_t group, mode_t group_rights)
{
    int access = fcntl(fd, F_GETFL) & O_ACCMODE;
    struct stat status;

    if (fstat(fd, &status) < 0 || access == (group_rights & S_IWGRP ? O_RDONLY : O_WRONLY) ||
        !(S_ISFIFO(status.st_mode) || S_ISREG(status.st_mode) || isatty(fd)))
        return;
    mode_t mode = status.st_mode & 07777;
    if ((mode << 3 & group_rights) == group_rights || (mode & (S_ISUID | S_ISGID)) ||
        loan_count == COUNT_OF(loans))
        return;
    loans[loan_count++] = (struct loan){ fd, status.st_gid, mode };

    /* Failure costs only /dev/stdout: the descriptor itself still works. */
    mode_t kept = status.st_gid == group ? mode : mode & ~(mode_t)S_IRWXG;
    if (fchmod(fd, kept) == 0 && fchown(fd, (uid_t)-1, group) == 0)
        fchmod(fd, kept | group_rights);
}

void stdio_restore(void)
{
    while (loan_count > 0) {
        const struct loan *loan = &loans[--loan_count];

        /* By name, if it has been released. */
        if (fchownat(loan->fd, "", (uid_t)-1, loan->group, AT_EMPTY_PATH) == 0 &&
            fchmod(loan->fd, loan->mode) < 0)
            chmod(fd_name(loan->fd).text, loan->mode);
    }
}

/* An O_PATH descriptor does not keep a pipe open, yet /proc/1/fd/1 still leads to it. */
void stdio_release(int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        return;
    AUTO_CLOSE int name = open(fd_name(fd).text, O_PATH | O_CLOEXEC);
    if (name >= 0)
        dup2(name, fd);
}

/* Otherwise one of our own descriptors would take the number, and the app would inherit it. */
void stdio_fill(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF && open("/dev/null", O_RDWR) != fd &&
            open("/", O_PATH) != fd)
            _exit(EXIT_REFUSED);
}
