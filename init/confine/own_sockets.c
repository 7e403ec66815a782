#include "init/confine/own_sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/os/process.h"
#include "init/os/sockets.h"
#include "policy/util/file.h"

#define BOUND_MAX   4096
#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

int own_sockets_blank(int type)
{
    int ends[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    close(ends[1]);
    return ends[0];
}

static bool is_abstract(const struct unix_call *call)
{
    return call->length <= PATH_OFFSET || call->address.sun_path[0] == '\0';
}

/* The path by which we reach the file that the thread means. */
static char *path_of(const struct unix_call *call)
{
    const char *path = call->address.sun_path;

    return xformat("/proc/%d/%s/%.*s", call->thread, path[0] == '/' ? "root" : "cwd",
                   (int)(call->length - PATH_OFFSET), path);
}

static char *key_of_name(const struct sockaddr_un *address, socklen_t length)
{
    struct text key = { 0 };

    for (size_t i = 0; i + PATH_OFFSET < length; i++)
        text_printf(&key, "%02x", (uint8_t)address->sun_path[i]);
    return text_take(&key);
}

static char *key_of_file(const struct stat *status)
{
    return xformat("%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
}

static int enter_namespace(pid_t thread, const char *name)
{
    AUTO_FREE char *theirs = xformat("/proc/%d/ns/%s", thread, name);
    AUTO_FREE char *ours = xformat("/proc/self/ns/%s", name);
    AUTO_CLOSE int fd = open(theirs, O_RDONLY | O_CLOEXEC);
    struct stat their_status, our_status;

    if (fd < 0 || fstat(fd, &their_status) < 0 || stat(ours, &our_status) < 0)
        return -errno;
    return their_status.st_ino == our_status.st_ino || setns(fd, 0) == 0 ? 0 : -errno;
}

/* In a child, which takes on the thread's view of the files and the command's rights to them. */
static int bind_as_command(const struct own_sockets *sockets, const struct unix_call *call, int fd)
{
    AUTO_FREE char *cwd = xformat("/proc/%d/cwd", call->thread);
    AUTO_CLOSE int folder = open(cwd, O_PATH | O_CLOEXEC);
    int r = folder < 0 ? -errno : (int)process_status(call->thread, "Umask", 8);

    if (r < 0)
        return r;
    umask((mode_t)r);
    if ((r = enter_namespace(call->thread, "user")) < 0 ||
        (r = enter_namespace(call->thread, "mnt")) < 0 ||
        (r = identity_assume(&sockets->boundary->identity)) < 0 ||
        (r = landlock_enforce(&sockets->ruleset)) < 0)
        return r;
    if (fchdir(folder) < 0 || bind(fd, (const struct sockaddr *)&call->address, call->length) < 0)
        return -errno;
    return 0;
}

static int bind_in_child(const struct own_sockets *sockets, const struct unix_call *call, int fd)
{
    pid_t child = fork();
    int status;

    if (child == 0)
        _exit(-bind_as_command(sockets, call, fd));
    if (child < 0 || waitpid(child, &status, WUNTRACED) < 0)
        return -errno;

    /* Below ABI 6 the command can stop it, and we would wait for ever. */
    if (WIFSTOPPED(status) && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EACCES;
}

/* Landlock lets a socket be made beside a protected name, and no file guard sees this call. */
static bool is_protected(const struct boundary *boundary, int folder, const char *name)
{
    AUTO_FREE char *real = process_fd_path(folder), *path = real ? path_join(real, name) : NULL;

    if (!path)
        return true;
    struct placement place = protection_place(&boundary->protection, path);
    return place.write.rule || place.write.below;
}

static int bind_path(const struct own_sockets *sockets, const struct unix_call *call, int fd,
                     char **key)
{
    AUTO_FREE char *path = path_of(call), *parent = path_parent(path);
    AUTO_CLOSE int folder = open(parent, O_PATH | O_CLOEXEC);
    struct stat status;

    /* What is there already must not come to count as ours. */
    if (folder < 0)
        return -errno;
    if (fstatat(folder, path_leaf(path), &status, AT_SYMLINK_NOFOLLOW) == 0)
        return -EADDRINUSE;
    if (is_protected(sockets->boundary, folder, path_leaf(path)))
        return -EACCES;
    int r = bind_in_child(sockets, call, fd);
    if (r < 0)
        return r;
    if (fstatat(folder, path_leaf(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    *key = key_of_file(&status);
    return 0;
}

static int bind_name(const struct unix_call *call, int fd, char **key)
{
    struct sockaddr_un given; /* An empty name asks the kernel for one. */
    socklen_t length = sizeof(given);

    if (bind(fd, (const struct sockaddr *)&call->address, call->length) < 0 ||
        getsockname(fd, (struct sockaddr *)&given, &length) < 0)
        return -errno;
    *key = key_of_name(&given, length);
    return 0;
}

int own_sockets_bind(struct own_sockets *sockets, const struct unix_call *call)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, call->type | SOCK_CLOEXEC, 0);
    AUTO_FREE char *key = NULL;

    if (fd < 0)
        return -errno;
    int r = is_abstract(call) ? bind_name(call, fd, &key) : bind_path(sockets, call, fd, &key);
    if (r < 0)
        return r;
    if (listen(fd, LISTEN_BACKLOG) < 0)
        return -errno;
    if (sockets->bound.count == BOUND_MAX)
        strings_remove(&sockets->bound, 0);
    strings_add(&sockets->bound, key);
    return take_fd(&fd);
}

/* The command may be able to put a link, or another's socket, in the place of a file or folder that
 * it can write. Neither counts. */
static bool is_named_by_grant(const struct boundary *boundary, int target)
{
    AUTO_FREE char *real = process_fd_path(target);

    for (size_t i = 0; real && i < boundary->grant_count; i++) {
        const struct grant *grant = &boundary->grants[i];

        if ((grant->access & (ACCESS_WRITE | ACCESS_SOCKET)) && grant->was_socket &&
            streq(grant->real, real))
            return true;
    }
    return false;
}

/* We must not wait: a listener with a full queue gives EAGAIN. */
static int dial(const struct sockaddr_un *address, socklen_t length, int type)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || connect(fd, (const struct sockaddr *)address, length) < 0 ||
        fcntl(fd, F_SETFL, type & SOCK_NONBLOCK ? O_NONBLOCK : 0) < 0)
        return -errno;
    return take_fd(&fd);
}

/* A name or an inode that was ours may since have gone to another's socket. */
static int if_we_listen(int result)
{
    AUTO_CLOSE int fd = result < 0 ? -1 : result;
    struct ucred listener;

    if (result < 0)
        return result;
    if (unix_peer(fd, &listener) < 0 || listener.pid != getpid())
        return -EACCES;
    return take_fd(&fd);
}

static int connect_path(const struct own_sockets *sockets, const struct unix_call *call)
{
    AUTO_FREE char *path = path_of(call);
    AUTO_CLOSE int target = open(path, O_PATH | O_CLOEXEC);
    struct sockaddr_un pinned = { .sun_family = AF_UNIX };
    struct stat status;

    if (target < 0 || fstat(target, &status) < 0)
        return -errno;
    if (!S_ISSOCK(status.st_mode))
        return -ECONNREFUSED;
    AUTO_FREE char *key = key_of_file(&status);
    snprintf(pinned.sun_path, sizeof(pinned.sun_path), "%s", fd_name(target).text);
    if (is_named_by_grant(sockets->boundary, target))
        return dial(&pinned, sizeof(pinned), call->type);
    if (!strings_has(&sockets->bound, key))
        return -EACCES;
    return if_we_listen(dial(&pinned, sizeof(pinned), call->type));
}

int own_sockets_connect(const struct own_sockets *sockets, const struct unix_call *call)
{
    if (!is_abstract(call))
        return connect_path(sockets, call);
    AUTO_FREE char *key = key_of_name(&call->address, call->length);
    if (!strings_has(&sockets->bound, key))
        return -ECONNREFUSED; /* as if nobody listened, so that a client starts its own server */
    return if_we_listen(dial(&call->address, call->length, call->type));
}
