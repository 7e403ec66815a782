#include "init/helpers/act.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "policy/util/file.h"

#define FORBIDDEN(call)                                                                            \
    {                                                                                              \
        SYS_##call, ACT_FORBIDDEN, .name = #call                                                   \
    }

/* Arguments count from 1, and 0 is none. A path's folder is the argument before it, if `at`. */
static const struct shape {
    long number;
    enum act_kind kind;
    bool at;
    uint8_t path, other_path, flags, address;
    const char *name;
} shapes[] = {
    { SYS_openat, ACT_READ, true, .path = 2, .flags = 3 },
    { SYS_openat2, ACT_READ, true, .path = 2, .flags = 3 },
    { SYS_truncate, ACT_WRITE, .path = 1 },
    { SYS_mkdirat, ACT_CHANGE_ENTRY, true, .path = 2 },
    { SYS_mknodat, ACT_CHANGE_ENTRY, true, .path = 2 },
    { SYS_unlinkat, ACT_CHANGE_ENTRY, true, .path = 2 },
    { SYS_symlinkat, ACT_CHANGE_ENTRY, true, .path = 3 },
    { SYS_linkat, ACT_CHANGE_ENTRY, true, .path = 4, .other_path = 2 },
    { SYS_renameat, ACT_CHANGE_ENTRY, true, .path = 4, .other_path = 2 },
    { SYS_renameat2, ACT_CHANGE_ENTRY, true, .path = 4, .other_path = 2 },
    { SYS_fchmodat, ACT_CHANGE_MODE, true, .path = 2 },
    { SYS_fchownat, ACT_CHANGE_MODE, true, .path = 2 },
    { SYS_utimensat, ACT_CHANGE_MODE, true, .path = 2 },
    { SYS_execve, ACT_EXEC, .path = 1 },
    { SYS_execveat, ACT_EXEC, true, .path = 2 },
    { SYS_clone, .kind = ACT_FORK },
    { SYS_socket, .kind = ACT_SOCKET },
    { SYS_connect, ACT_CONNECT, .address = 2 },
    { SYS_sendto, ACT_SEND, .address = 5 },
    { SYS_sendmsg, ACT_SEND, .address = 2 },
    { SYS_sendmmsg, ACT_SEND, .address = 2 },
    { SYS_bind, ACT_BIND, .address = 2 },
    { SYS_listen, .kind = ACT_LISTEN },
    FORBIDDEN(unshare),
    FORBIDDEN(setns),
    FORBIDDEN(mount),
    FORBIDDEN(chroot),
    { SYS_ptrace, ACT_DEBUG, .name = "ptrace" },
    { SYS_process_vm_readv, ACT_DEBUG, .name = "process_vm_readv" },
    { SYS_prlimit64, ACT_DEBUG, .name = "prlimit" },
    { SYS_shmget, ACT_IPC, .name = "shmget" },
    { SYS_semget, ACT_IPC, .name = "semget" },
    { SYS_msgget, ACT_IPC, .name = "msgget" },
    { SYS_mq_open, ACT_IPC, .name = "mq_open" },
    FORBIDDEN(bpf),
    FORBIDDEN(perf_event_open),
#ifdef SYS_open /* arm64 has only the calls above. */
    { SYS_open, ACT_READ, .path = 1, .flags = 2 },
    { SYS_creat, ACT_WRITE, .path = 1 },
    { SYS_mkdir, ACT_CHANGE_ENTRY, .path = 1 },
    { SYS_mknod, ACT_CHANGE_ENTRY, .path = 1 },
    { SYS_rmdir, ACT_CHANGE_ENTRY, .path = 1 },
    { SYS_unlink, ACT_CHANGE_ENTRY, .path = 1 },
    { SYS_symlink, ACT_CHANGE_ENTRY, .path = 2 },
    { SYS_link, ACT_CHANGE_ENTRY, .path = 2, .other_path = 1 },
    { SYS_rename, ACT_CHANGE_ENTRY, .path = 2, .other_path = 1 },
    { SYS_chmod, ACT_CHANGE_MODE, .path = 1 },
    { SYS_chown, ACT_CHANGE_MODE, .path = 1 },
    { SYS_lchown, ACT_CHANGE_MODE, .path = 1 },
    { SYS_fork, .kind = ACT_FORK },
    { SYS_vfork, .kind = ACT_FORK },
#endif
};

static const struct shape *shape_of(const struct call *call)
{
    if (call->number == SYS_prlimit64 && call->arguments[0] == 0)
        return NULL; /* This is setrlimit(), which needs no grant. */
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
        if ((uint64_t)shape->number == call->number)
            return shape->address && !call->arguments[shape->address - 1] ? NULL : shape;
    return NULL;
}

enum act_kind call_kind(const struct call *call)
{
    const struct shape *shape = shape_of(call);

    return shape ? shape->kind : ACT_NONE;
}

/* Whole aligned words, so that no read runs on into a page that is not there. With `is_string`, it
 * stops at a NUL, and must find one. */
static bool peek(pid_t thread, uint64_t address, void *out, size_t size, bool is_string)
{
    for (size_t done = 0; done < size;) {
        size_t skip = (address + done) % sizeof(long),
               length = smaller(sizeof(long) - skip, size - done);
        char word[sizeof(long)];

        if (syscall(SYS_ptrace, PTRACE_PEEKDATA, thread, address + done - skip, word) < 0)
            return false;
        memcpy((char *)out + done, word + skip, length);
        if (is_string && memchr(word + skip, '\0', length))
            return true;
        done += length;
    }
    return !is_string;
}

char *thread_link(pid_t thread, const char *name)
{
    AUTO_FREE char *path = xformat("/proc/%d/%s", thread, name);
    char target[PATH_MAX];
    ssize_t n = readlink(path, target, sizeof(target));

    return n > 0 ? xstrndup(target, (size_t)n) : NULL;
}

bool path_is_per_process(const char *path)
{
    return path_within(path, "/proc/self") || path_within(path, "/proc/thread-self") ||
           path_within(path, "/dev/fd") || starts_with(path, "/dev/std");
}

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool string_set_add(void **set, const char *string)
{
    return !tfind(string, set, compare) && tsearch(xstrdup(string), set, compare);
}

static char *make_absolute(pid_t thread, int folder_fd, const char *path)
{
    AUTO_FREE char *name = folder_fd == AT_FDCWD ? xstrdup("cwd") : xformat("fd/%d", folder_fd);
    AUTO_FREE char *folder = path[0] == '/' ? xstrdup("/") : thread_link(thread, name);

    if (!folder || folder[0] != '/')
        return NULL;
    char *absolute = path_join(folder, path);
    for (size_t length = strlen(absolute); length > 1 && absolute[length - 1] == '/';)
        absolute[--length] = '\0';
    return absolute;
}

static char *read_path(const struct call *call, const struct shape *shape, uint8_t argument)
{
    char path[PATH_MAX];

    if (!argument || !peek(call->thread, call->arguments[argument - 1], path, sizeof(path), true))
        return NULL;
    return make_absolute(call->thread, shape->at ? (int)call->arguments[argument - 2] : AT_FDCWD,
                         path);
}

static void read_flags(struct act *act, const struct call *call, uint64_t flags)
{
    if (call->number == SYS_openat2 && !peek(call->thread, flags, &flags, sizeof(flags), false))
        return;
    act->creates = flags & O_CREAT;
    if (flags & O_PATH)
        act->kind = ACT_NONE;
    else if (flags & (O_WRONLY | O_RDWR | O_TRUNC))
        act->kind = ACT_WRITE;
}

static void read_address(struct act *act, const struct call *call, uint8_t argument)
{
    AUTO_FREE char *socket_path = xformat("/proc/%d/fd/%d", call->thread, act->fd);
    char protocol[16] = "";
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    } address = { .storage = { 0 } };
    struct {
        uint64_t at, size;
    } name = { call->arguments[argument - 1], call->arguments[argument] };

    /* A message's header starts with the same two. */
    if ((call->number == SYS_sendmsg || call->number == SYS_sendmmsg) &&
        !peek(call->thread, name.at, &name, sizeof(name), false))
        return;
    if (!name.at || !peek(call->thread, name.at, &address,
                          smaller((socklen_t)name.size, sizeof(address.local)), false))
        return;
    act->family = address.any.sa_family;
    if (act->family == AF_UNIX && address.local.sun_path[0])
        act->path = make_absolute(call->thread, AT_FDCWD, address.local.sun_path);
    if (!address_from_socket(&address.any, &act->address, &act->port))
        return;
    getxattr(socket_path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
    act->is_tcp = strstr(protocol, "TCP");
    act->is_udp = starts_with(protocol, "UDP");
}

void act_decode(struct act *out, const struct call *call)
{
    const struct shape *shape = shape_of(call);

    *out =
        (struct act){ .thread = call->thread, .error = call->error, .fd = (int)call->arguments[0] };
    if (!shape)
        return;
    out->kind = shape->kind;
    out->name = shape->name;
    out->path = read_path(call, shape, shape->path);
    out->other_path = read_path(call, shape, shape->other_path);
    if (shape->flags)
        read_flags(out, call, call->arguments[shape->flags - 1]);
    if (shape->address)
        read_address(out, call, shape->address);
    if (shape->kind == ACT_SOCKET) {
        out->family = (int)call->arguments[0];
        out->is_tcp = (call->arguments[1] & 0xf) == SOCK_STREAM;
        out->is_udp = (call->arguments[1] & 0xf) == SOCK_DGRAM;
    }
}

void act_free(struct act *act)
{
    free(act->path);
    free(act->other_path);
}
