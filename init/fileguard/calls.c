#include "init/fileguard/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "init/confine/review.h"
#include "init/fileguard/caller.h"
#include "init/fileguard/resolve.h"
#include "init/os/linkless.h"
#include "init/os/notify.h"
#include "init/os/process.h"
#include "policy/util/file.h"

/* A handler returns the call's result, a negative errno, or one of these. */
#define TO_KERNEL LONG_MIN
#define ANSWERED  (LONG_MIN + 1)

/* open() ignores other bits, and openat2() would refuse them. */
#define OPEN_FLAGS                                                                                 \
    (READ_OR_WRITE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT |      \
     O_NOFOLLOW | O_NOATIME | O_TMPFILE)
#define READ_OR_WRITE 3 /* musl's O_ACCMODE has O_PATH in it. */

#define RENAME_FLAGS       3 /* NOREPLACE and EXCHANGE */
#define RENAME_SWAPS       2
#define INTERPRETERS_MAX   5   /* the kernel's */
#define SCRIPT_HEAD_SIZE   256 /* likewise */
#define FIFO_PATIENCE_USEC 250000

struct path_argument {
    int folder;
    uint64_t address;
};

/* The arguments of any of the calls, by what they mean. */
struct call {
    struct file_calls *calls;
    uint64_t id;
    pid_t thread;
    struct path_argument path, other;
    int flags;
    mode_t mode;
    uint64_t size;
    bool opens_fifo;
    bool is_accounted_for; /* We made it ourselves, and it planted nothing. */
};

struct target {
    char path[PATH_MAX + 2]; /* with room for a slash, or for the name of a nameless file */
    struct verdict verdict;
    bool exists;
    struct stat status;
};

static void answer(const struct call *call, long result)
{
    if (result == TO_KERNEL)
        notify_continue(call->calls->listener, call->id);
    else if (result != ANSWERED)
        notify_answer(call->calls->listener, call->id, result);
}

static long result_of(long r)
{
    return r < 0 ? -errno : r;
}

/* Finding what a call means. */

static bool resolve_text(const struct call *call, int folder, struct lookup lookup, char *out)
{
    char base[PATH_MAX];

    lookup.thread = call->thread;
    lookup.base = base;
    if (lookup.path[0] != '/' && caller_path_of(call->thread, folder, base) < 0)
        return false;
    return resolve(out, &lookup) == 0;
}

static void examine(const struct call *call, struct target *target, bool writes)
{
    const struct spine *spine = &call->calls->spine;
    const struct path_rule *hidden;

    target->verdict =
        writes ? spine_judge_write(spine, target->path) : spine_judge_read(spine, target->path);
    target->exists = false;
    if (target->verdict.zone == ZONE_OUTSIDE || target->verdict.zone == ZONE_GRANTED)
        return;
    target->exists = lstat(target->path, &target->status) == 0;
    if (target->exists && (hidden = spine_find_hidden(spine, &target->status)))
        target->verdict = (struct verdict){ .zone = ZONE_PROTECTED, .rule = hidden };
}

/* For a call that acts on a name in a folder. A final slash stays, for the kernel to mind. */
static bool find_entry_by(const struct call *call, int folder, const char *text, bool follows,
                          struct target *out)
{
    size_t end = strlen(text);

    while (end && text[end - 1] == '/')
        end--;
    size_t start = end;
    while (start && text[start - 1] != '/')
        start--;
    if (end - start <= 2 && strspn(text + start, ".") >= end - start)
        return false;
    AUTO_FREE char *plain = xstrndup(text, end);
    if (!resolve_text(call, folder, (struct lookup){ .path = plain, .follows = follows },
                      out->path))
        return false;
    examine(call, out, true);
    if (text[end])
        memcpy(strchr(out->path, '\0'), "/", sizeof("/"));
    return true;
}

static bool find_entry(const struct call *call, struct path_argument argument, bool follows,
                       struct target *out)
{
    char text[PATH_MAX];

    return caller_string(call->thread, argument.address, text) == 0 &&
           find_entry_by(call, argument.folder, text, follows, out);
}

/* Opens the folder of an entry. What the app does to the tree from here on cannot redirect us: it
 * can move no folder of the spine, and can move no other folder into a protected place. */
static int open_folder(const struct target *target, const char **name)
{
    size_t length = strlen(target->path);
    AUTO_FREE char *plain = xstrndup(target->path, length - ends_with(target->path, "/"));

    *name = target->path + (path_leaf(plain) - plain);
    return linkless_open_parent(plain);
}

static bool is_refused(const struct target *target)
{
    return target->verdict.zone == ZONE_PROTECTED || target->verdict.zone == ZONE_SPINE;
}

/* Landlock gives the error, in its right place among the others. */
static long refuse(const struct call *call, const char *action, const struct target *target)
{
    refusals_log(&call->calls->refusals, action, target->path, target->verdict.rule);
    return TO_KERNEL;
}

/* We cannot bind another's socket, so Landlock lets one be made all over the spine. */
static long refuse_making(const struct call *call, const struct target *target, mode_t type)
{
    long r = refuse(call, "make", target);

    return S_ISSOCK(type) ? -EACCES : r;
}

static bool take_umask(const struct call *call)
{
    int mask = caller_umask(call->thread);

    if (mask >= 0)
        umask((mode_t)mask);
    return mask >= 0;
}

static bool is_harmless(const struct call *call, const struct target *target)
{
    return target->verdict.is_in_spine && !(target->exists && S_ISDIR(target->status.st_mode)) &&
           !review_minds(call->calls->spine.protection, path_leaf(target->path));
}

/* Opening. */

/* Takes over `fd`. Where our copy would show, it is closed before the caller goes on: a writer
 * makes running the file fail with ETXTBSY, and a FIFO would seem to have a reader. */
static long hand_over(const struct call *call, int fd)
{
    int listener = call->calls->listener;
    bool closes_first = (call->flags & READ_OR_WRITE) || call->opens_fifo;
    bool closes_on_exec = call->flags & O_CLOEXEC;

    if (fd < 0)
        return fd;
    int r = closes_first ? notify_install_fd(listener, call->id, fd, -1, closes_on_exec)
                         : notify_return_fd(listener, call->id, fd, -1, closes_on_exec);
    close(fd);
    return r >= 0 && !closes_first ? ANSWERED : r;
}

/* It must not block, whatever has come to be at the path. Nor may it be a file of ours in /proc. */
static int open_file(const char *path, int flags, mode_t mode)
{
    AUTO_CLOSE int fd = linkless_open(path, (flags & OPEN_FLAGS) | O_NONBLOCK | O_NOCTTY, mode);
    struct statfs system;

    if (fd < 0)
        return fd;
    if (fstatfs(fd, &system) < 0 || system.f_type == PROC_SUPER_MAGIC)
        return -EACCES;
    if (!(flags & O_NONBLOCK) && fcntl(fd, F_SETFL, flags & OPEN_FLAGS) < 0)
        return -errno;
    return take_fd(&fd);
}

static void on_alarm(int signal)
{
    (void)signal;
}

/* Opening a FIFO waits for its other end, which may well come through us. */
static long open_fifo(const struct call *call, const char *path)
{
    struct timeval patience = { .tv_usec = FIFO_PATIENCE_USEC };
    pid_t pid = fork();
    sigset_t alarm;
    int fd;

    if (pid != 0)
        return pid < 0 ? -errno : ANSWERED;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ patience, patience }, NULL);
    do
        fd = linkless_open(path, (call->flags & (READ_OR_WRITE | O_APPEND)) | O_NOCTTY, 0);
    while (fd == -EINTR && notify_is_waiting(call->calls->listener, call->id));
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    answer(call, hand_over(call, fd));
    _exit(0);
}

static long open_nameless(struct call *call, struct target *target)
{
    const char *scratch = call->calls->scratch;
    char *end = strchr(target->path, '\0');

    memcpy(streq(target->path, "/") ? target->path : end, "/#", sizeof("/#"));
    enum zone zone = spine_judge_write(&call->calls->spine, target->path).zone;
    *end = '\0';

    /* libc's tmpfile() ignores TMPDIR. */
    bool is_redirected = zone == ZONE_OUTSIDE && scratch && streq(target->path, "/tmp");
    if ((zone != ZONE_SERVED && !is_redirected) || !take_umask(call))
        return TO_KERNEL;
    const char *folder = is_redirected ? scratch : target->path;
    return hand_over(call, open_file(folder, call->flags, call->mode));
}

static long open_served(struct call *call, const struct target *target)
{
    bool creates = call->flags & O_CREAT;
    int flags = call->flags;

    if (target->exists && creates && (flags & O_EXCL))
        return -EEXIST;
    call->opens_fifo = target->exists && S_ISFIFO(target->status.st_mode);
    if (call->opens_fifo && !(flags & O_NONBLOCK))
        return open_fifo(call, target->path);
    if (target->exists && !S_ISREG(target->status.st_mode) && !call->opens_fifo)
        return TO_KERNEL;
    if (!target->exists && (!creates || !take_umask(call)))
        return TO_KERNEL;
    call->is_accounted_for = is_harmless(call, target);
    return hand_over(call, open_file(target->path, flags, creates ? call->mode : 0));
}

static long on_open(struct call *call)
{
    int flags = call->flags;
    bool writes = flags & (READ_OR_WRITE | O_CREAT | O_TRUNC);
    bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
    char text[PATH_MAX];
    struct target target;
    struct lookup lookup = {
        .path = text,
        .follows = !(flags & O_NOFOLLOW) && !((flags & O_CREAT) && (flags & O_EXCL)),
        .must_exist = !(flags & O_CREAT),
    };

    call->is_accounted_for = !writes;
    if ((flags & O_PATH) || caller_string(call->thread, call->path.address, text) < 0)
        return TO_KERNEL;

    /* Many programs open this and write nothing else. Knowing that for sure saves the review. */
    if (writes && streq(text, "/dev/null")) {
        call->is_accounted_for = true;
        return hand_over(call, open_file(text, flags, flags & O_CREAT ? call->mode : 0));
    }
    if (!resolve_text(call, call->path.folder, lookup, target.path))
        return TO_KERNEL;
    if (is_nameless)
        return open_nameless(call, &target);
    if (ends_with(text, "/") || (flags & O_DIRECTORY))
        return TO_KERNEL;
    examine(call, &target, writes);
    if (writes && target.exists && !(flags & (READ_OR_WRITE | O_TRUNC))) {
        writes = false; /* as flock(1) opens a file */
        examine(call, &target, writes);
    }
    if (target.verdict.zone == ZONE_SERVED)
        return open_served(call, &target);
    if (is_refused(&target) && !(target.exists && S_ISDIR(target.status.st_mode)))
        return refuse(call, writes ? "write" : "read", &target);
    return TO_KERNEL;
}

static long on_truncate(struct call *call)
{
    struct target target;

    if (!find_entry(call, call->path, true, &target) || !target.exists ||
        !S_ISREG(target.status.st_mode))
        return TO_KERNEL;
    if (is_refused(&target))
        return refuse(call, "write", &target);
    AUTO_CLOSE int fd = open_file(target.path, O_WRONLY, 0);
    return fd < 0 ? fd : result_of(ftruncate(fd, (off_t)call->size));
}

/* Making and removing names. */

/* Returns the folder in which to make the entry, or else what the handler is to return. */
static long prepare_entry(struct call *call, struct target *target, mode_t type, const char **name)
{
    if (!find_entry(call, call->path, false, target) || target->exists)
        return TO_KERNEL;
    enum zone zone = target->verdict.zone;
    if (zone == ZONE_PROTECTED || (zone == ZONE_SPINE && !S_ISDIR(type)))
        return refuse_making(call, target, type);
    if ((zone != ZONE_SERVED && zone != ZONE_SPINE) || !take_umask(call))
        return TO_KERNEL;
    return open_folder(target, name);
}

static long on_mkdir(struct call *call)
{
    struct target target;
    const char *name = NULL;
    long r = prepare_entry(call, &target, S_IFDIR, &name);

    if (r < 0)
        return r;
    AUTO_CLOSE int folder = (int)r;
    return result_of(mkdirat(folder, name, call->mode));
}

static long on_mknod(struct call *call)
{
    mode_t type = (mode_t)call->flags & S_IFMT;
    struct target target;
    const char *name = NULL;
    long r = S_ISCHR(type) || S_ISBLK(type) ? TO_KERNEL : prepare_entry(call, &target, type, &name);

    if (r < 0)
        return r;
    AUTO_CLOSE int folder = (int)r;
    return result_of(mknodat(folder, name, (mode_t)call->flags, 0));
}

static long on_symlink(struct call *call)
{
    char contents[PATH_MAX];
    struct target target;
    const char *name = NULL;

    if (caller_string(call->thread, call->other.address, contents) < 0)
        return TO_KERNEL;
    long r = prepare_entry(call, &target, S_IFLNK, &name);
    if (r < 0)
        return r;
    AUTO_CLOSE int folder = (int)r;
    return result_of(symlinkat(contents, folder, name));
}

static long on_unlink(struct call *call)
{
    struct target target;
    const char *name;

    if (!find_entry(call, call->path, false, &target) || !target.exists)
        return TO_KERNEL;

    /* Git tries this on each folder above a file that it has removed, and expects to fail. */
    if (target.verdict.zone == ZONE_SPINE)
        return TO_KERNEL;
    if (is_refused(&target))
        return refuse(call, "remove", &target);
    AUTO_CLOSE int folder = open_folder(&target, &name);
    if (folder < 0)
        return folder;
    spares_rescue(&call->calls->spares, &target.status);
    return result_of(unlinkat(folder, name, call->flags));
}

/* Renaming and linking. */

/* Returns 0 if the call is ours to make, or else what the handler is to return. */
static long judge_pair(struct call *call, const char *action, const struct target *from,
                       const struct target *to)
{
    enum zone a = from->verdict.zone, b = to->verdict.zone;

    if (is_refused(from))
        return from->exists ? refuse(call, action, from) : TO_KERNEL;
    if (is_refused(to))
        return to->exists ? refuse(call, "replace", to)
                          : refuse_making(call, to, from->exists ? from->status.st_mode : 0);
    if (a == ZONE_OUTSIDE || b == ZONE_OUTSIDE || (a == ZONE_GRANTED && b == ZONE_GRANTED))
        return TO_KERNEL;
    call->is_accounted_for = is_harmless(call, from) && is_harmless(call, to);
    return 0;
}

static long on_rename(struct call *call)
{
    struct target from, to;
    const char *old_name, *new_name;

    if ((call->flags & ~RENAME_FLAGS) || !find_entry(call, call->path, false, &from) ||
        !find_entry(call, call->other, false, &to))
        return TO_KERNEL;
    long r = judge_pair(call, "rename", &from, &to);
    if (r < 0)
        return r;
    AUTO_CLOSE int old_folder = open_folder(&from, &old_name);
    AUTO_CLOSE int new_folder = open_folder(&to, &new_name);
    if (old_folder < 0 || new_folder < 0)
        return old_folder < 0 ? old_folder : new_folder;
    if (to.exists && !(call->flags & RENAME_SWAPS))
        spares_rescue(&call->calls->spares, &to.status);
    return result_of(
        syscall(SYS_renameat2, old_folder, old_name, new_folder, new_name, call->flags));
}

/* The caller's descriptor that a link is to be made from, or -1 if it gives a path. */
static int linked_descriptor(const struct call *call, const char *text)
{
    static const char *const prefixes[] = { "/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/" };
    uint64_t fd;

    if (!*text && (call->flags & AT_EMPTY_PATH))
        return call->path.folder;
    for (size_t i = 0; i < COUNT_OF(prefixes) && (call->flags & AT_SYMLINK_FOLLOW); i++)
        if (starts_with(text, prefixes[i]) &&
            parse_number(text + strlen(prefixes[i]), INT_MAX, &fd))
            return (int)fd;
    return -1;
}

/* Of files with no name, the kernel links only those from O_TMPFILE. None of these is protected. */
static long link_nameless(struct call *call, int file, const struct target *to)
{
    const char *name;

    if (is_refused(to))
        return refuse(call, "make", to);
    if (to->verdict.zone == ZONE_OUTSIDE)
        return TO_KERNEL;
    AUTO_CLOSE int folder = open_folder(to, &name);
    return folder < 0
               ? folder
               : result_of(linkat(AT_FDCWD, fd_name(file).text, folder, name, AT_SYMLINK_FOLLOW));
}

static long on_link(struct call *call)
{
    char text[PATH_MAX];
    struct target from, to;
    struct stat status;
    const char *old_name, *new_name;

    if ((call->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) ||
        caller_string(call->thread, call->path.address, text) < 0 ||
        !find_entry(call, call->other, false, &to) || to.exists)
        return TO_KERNEL;
    int descriptor = linked_descriptor(call, text);
    AUTO_CLOSE int file = descriptor < 0 ? -1 : caller_open(call->thread, descriptor);
    if (file >= 0 && fstat(file, &status) == 0 && status.st_nlink == 0)
        return link_nameless(call, file, &to);
    if ((file >= 0 && caller_path_of(call->thread, descriptor, text) < 0) ||
        !find_entry_by(call, call->path.folder, text, call->flags & AT_SYMLINK_FOLLOW, &from))
        return TO_KERNEL;
    long r = judge_pair(call, "link to", &from, &to);
    if (r < 0)
        return r;
    AUTO_CLOSE int old_folder = open_folder(&from, &old_name);
    AUTO_CLOSE int new_folder = open_folder(&to, &new_name);
    if (old_folder < 0 || new_folder < 0)
        return old_folder < 0 ? old_folder : new_folder;
    return result_of(linkat(old_folder, old_name, new_folder, new_name, 0));
}

/* Calls that the kernel always makes itself. */

static long on_bind(struct call *call)
{
    char address[sizeof(struct sockaddr_un) + 1] = "";
    size_t size = smaller((uint32_t)call->size, sizeof(struct sockaddr_un));
    struct target target;
    sa_family_t family;

    caller_read(call->thread, call->path.address, address, size);
    memcpy(&family, address, sizeof(family));
    if (family != AF_UNIX ||
        !find_entry_by(call, AT_FDCWD, address + sizeof(family), false, &target) ||
        !is_refused(&target) || target.exists)
        return TO_KERNEL;
    return refuse_making(call, &target, S_IFSOCK);
}

static bool read_interpreter(const char *script, char out[PATH_MAX])
{
    AUTO_CLOSE int fd = open_file(script, O_RDONLY, 0);
    char head[SCRIPT_HEAD_SIZE + 1] = "";

    if (fd < 0 || read(fd, head, SCRIPT_HEAD_SIZE) < 0 || !starts_with(head, "#!"))
        return false;
    const char *start = head + 2 + strspn(head + 2, " \t");
    snprintf(out, PATH_MAX, "%.*s", (int)strcspn(start, " \t\n"), start);
    return true;
}

static void make_runnable(const struct call *call, const struct target *target)
{
    struct file_calls *calls = call->calls;

    if (!target->exists || !S_ISREG(target->status.st_mode) ||
        spine_can_read(&calls->spine, &target->status) || access(target->path, X_OK) < 0 ||
        spine_judge_write(&calls->spine, target->path).zone != ZONE_SERVED)
        return;
    int r = spares_install(&calls->spares, target->path, &target->status);
    if (r < 0)
        refusals_log_program(&calls->refusals, target->path, -r);
}

static long on_exec(struct call *call)
{
    char text[PATH_MAX];
    struct lookup lookup = { .path = text, .follows = true, .must_exist = true };
    struct target target;
    bool goes_on = caller_string(call->thread, call->path.address, text) == 0;

    for (int i = 0; goes_on && i < INTERPRETERS_MAX; i++) {
        if (!resolve_text(call, i ? AT_FDCWD : call->path.folder, lookup, target.path))
            break;
        examine(call, &target, false);
        if (target.verdict.zone == ZONE_SERVED)
            make_runnable(call, &target);
        goes_on = (target.verdict.zone == ZONE_SERVED || target.verdict.zone == ZONE_GRANTED) &&
                  read_interpreter(target.path, text);
    }
    return TO_KERNEL;
}

/* A ruleset that leaves the contents of files alone, as xz's does, is no sandbox for files. */
static long on_new_ruleset(struct call *call)
{
    uint64_t handled = UINT64_MAX;

    if (!call->path.address)
        return TO_KERNEL;
    caller_read(call->thread, call->path.address, &handled, sizeof(handled));
    if (!(handled & (FS_READ_FILE | FS_WRITE_FILE)))
        return TO_KERNEL;
    int r = caller_mark(call->thread);
    call->calls->has_marked |= r == 0;
    return r < 0 ? r : TO_KERNEL;
}

/* `layout` has a letter for each argument: d and p for a folder and a path in it, D and P for the
 * second such pair, f for flags, m for a mode, s for a size, and - for one of no interest. */
static const struct handler {
    int number;
    const char *layout;
    long (*handle)(struct call *call);
    bool may_plant;
    int flags; /* that the call implies */
} handlers[] = {
    { SYS_openat, "dpfm", on_open, true, 0 },
    { SYS_mkdirat, "dpm", on_mkdir, true, 0 },
    { SYS_mknodat, "dpf", on_mknod, true, 0 },
    { SYS_symlinkat, "Pdp", on_symlink, true, 0 },
    { SYS_unlinkat, "dpf", on_unlink, false, 0 },
    { SYS_renameat, "dpDP", on_rename, true, 0 },
    { SYS_renameat2, "dpDPf", on_rename, true, 0 },
    { SYS_linkat, "dpDPf", on_link, true, 0 },
    { SYS_truncate, "ps", on_truncate, true, 0 },
    { SYS_bind, "-ps", on_bind, true, 0 },
    { SYS_execve, "p", on_exec, false, 0 },
    { SYS_execveat, "dp", on_exec, false, 0 },
    { SYS_landlock_create_ruleset, "p", on_new_ruleset, false, 0 },
#ifdef SYS_open
    { SYS_open, "pfm", on_open, true, 0 },
    { SYS_creat, "pm", on_open, true, O_WRONLY | O_CREAT | O_TRUNC },
    { SYS_mkdir, "pm", on_mkdir, true, 0 },
    { SYS_mknod, "pf", on_mknod, true, 0 },
    { SYS_symlink, "Pp", on_symlink, true, 0 },
    { SYS_unlink, "p", on_unlink, false, 0 },
    { SYS_rmdir, "p", on_unlink, false, AT_REMOVEDIR },
    { SYS_rename, "pP", on_rename, true, 0 },
    { SYS_link, "pP", on_link, true, 0 },
#endif
};

static void take_argument(struct call *call, char meaning, uint64_t value)
{
    switch (meaning) {
    case 'd':
        call->path.folder = (int)value;
        break;
    case 'p':
        call->path.address = value;
        break;
    case 'D':
        call->other.folder = (int)value;
        break;
    case 'P':
        call->other.address = value;
        break;
    case 'f':
        call->flags = (int)value;
        break;
    case 'm':
        call->mode = value & 07777;
        break;
    case 's':
        call->size = value;
        break;
    default:
        break;
    }
}

void file_calls_answer(struct file_calls *calls, const struct seccomp_notif *notice)
{
    struct call call = {
        .calls = calls,
        .id = notice->id,
        .thread = (pid_t)notice->pid,
        .path.folder = AT_FDCWD,
        .other.folder = AT_FDCWD,
    };
    long result = -ENOSYS;

    for (const struct handler *row = handlers; row < handlers + COUNT_OF(handlers); row++) {
        if (row->number != notice->data.nr)
            continue;
        call.flags = row->flags;
        for (size_t i = 0; row->layout[i]; i++)
            take_argument(&call, row->layout[i], notice->data.args[i]);
        result =
            calls->has_marked && caller_is_marked(call.thread) ? TO_KERNEL : row->handle(&call);
        calls->may_have_planted |= row->may_plant && !call.is_accounted_for;
        break;
    }
    answer(&call, result);
}
