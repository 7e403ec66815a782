#include "init/helpers/usage.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "policy/util/file.h"

static int record = -1;

/* The latest TCP bind. One to port 0 counts only if the same thread goes on to listen. */
static struct act bound;
static struct ports listening;
static bool listens_on_any_port;

void usage_open(int file)
{
    record = file;
}

static PRINTF(1, 2) void note(const char *format, ...)
{
    static void *seen;
    AUTO_TEXT struct text capability = { 0 };
    va_list args;

    va_start(args, format);
    text_vprintf(&capability, format, args);
    va_end(args);
    if (string_set_add(&seen, capability.data))
        fd_write_all(record, capability.data, capability.length + 1);
}

/* A boot moves HOME to the app's own folder, and settings and caches go with it. Python caches
 * bytecode where it can, and works as well where it cannot. */
static bool is_cache(const struct boundary *boundary, const char *real)
{
    const char *given = getenv("HOME");
    AUTO_FREE char *home = walk_resolve(given && given[0] == '/' ? given : "/");
    AUTO_FREE char *dotfiles = path_join(home, ".");
    bool is_work = path_within(real, boundary->folder) && path_within(boundary->folder, home);

    return strstr(real, "/__pycache__") || (starts_with(real, dotfiles) && !is_work);
}

/* `is_entry` is for a change to the name, and not to what it leads to. */
static void note_write(const struct boundary *boundary, const char *path, bool is_entry)
{
    if (!path || path_is_per_process(path))
        return;
    AUTO_FREE char *given_folder = path_parent(path), *real_folder = walk_resolve(given_folder);
    AUTO_FREE char *real = is_entry ? path_join(real_folder, path_leaf(path)) : walk_resolve(path);
    AUTO_FREE char *folder = path_parent(real);
    struct stat status;
    bool exists = lstat(real, &status) == 0;

    /* A grant on a file lapses when the file is replaced, so it goes to the folder. A new folder at
     * the top is granted by its own name, which a boot then makes. */
    bool stands_alone = exists && (is_entry ? S_ISDIR(status.st_mode) && streq(folder, "/")
                                            : !S_ISREG(status.st_mode));
    if (!is_cache(boundary, real))
        note("filesystem:write:%s", stands_alone ? real : folder);
}

/* network:bind would open a server on loopback to other machines. */
static void note_listener(void)
{
    listens_on_any_port |= bound.port == 0;
    ports_add(&listening, bound.port);
    if (bound.port && !address_is_loopback(&bound.address))
        note("network:bind:%u", bound.port);
    else
        note("network:localhost:*");
}

static void note_connection(const struct boundary *boundary, const struct act *act)
{
    bool is_local = address_is_loopback(&act->address);

    /* The broker notes what the guard leads to it. */
    if (act->port == DNS_PORT || (boundary->direct && !is_local) ||
        (is_local && ports_has(&boundary->connect_ports, act->port)))
        return;
    if (is_local && (listens_on_any_port || ports_has(&listening, act->port)))
        note("network:localhost:*");
    else
        note("network:connect:%u", act->port);
}

void usage_observe(const struct boundary *boundary, const struct act *act)
{
    if (act->kind == ACT_WRITE || (act->kind == ACT_READ && act->creates)) {
        note_write(boundary, act->path, false);
    } else if (act->kind == ACT_CHANGE_ENTRY || (act->kind == ACT_BIND && act->path)) {
        note_write(boundary, act->path, true);
        note_write(boundary, act->other_path, true);
    } else if (act->kind == ACT_BIND && act->is_tcp) {
        bound = *act;
        if (act->port && act->error == 0)
            note_listener();
    } else if (act->kind == ACT_LISTEN && bound.thread == act->thread && bound.fd == act->fd) {
        note_listener();
        bound.thread = 0;
    } else if (act->kind == ACT_CONNECT && act->is_tcp && act->error != ECONNREFUSED) {
        note_connection(boundary, act);
    } else if (act->kind == ACT_SEND && act->is_udp && act->port != DNS_PORT) {
        note("network:connect:*");
    } else if (act->kind == ACT_CONNECT && act->path && act->error == 0 &&
               !strstr(act->path, "/nscd/")) {
        note_write(boundary, act->path, false);
    }
}
