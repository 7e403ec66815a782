/* --learn: what a command used, as capabilities in a memory file that outlives the tracer. */
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/audit/refuse.h"
#include "init/system/sockets.h"
#include "init/trace/act.h"
#include "policy/file.h"

#define DNS_PORT 53

static int record = -1;

/* The latest TCP bind, which counts only if the same thread goes on to listen. */
static struct act bound;
static struct ports listening;
static bool listens_on_any_port;

int usage_open(void)
{
    return record = must_succeed(memory_file("usage", "", 0), "make a memory file");
}

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void note(char *capability)
{
    static void *seen;

    if (tfind(capability, &seen, compare) || !tsearch(capability, &seen, compare))
        free(capability);
    else
        fd_write_all(record, capability, strlen(capability) + 1);
}

/* Python caches bytecode where it can, and works as well where it cannot. */
static void note_write(const char *path, bool is_entry)
{
    if (!path || path_is_per_process(path) || strstr(path, "/__pycache__"))
        return;
    AUTO_FREE char *folder = path_parent(path), *real = walk_resolve(is_entry ? folder : path);
    struct stat status;

    /* A grant on a file lapses when the file is replaced, so it goes to the folder. */
    if (!is_entry && !(stat(real, &status) == 0 && !S_ISREG(status.st_mode))) {
        AUTO_FREE char *parent = path_parent(real);

        note(xformat("filesystem:write:%s", parent));
    } else {
        note(xformat("filesystem:write:%s", real));
    }
}

static void note_listener(void)
{
    listens_on_any_port |= bound.port == 0;
    ports_add(&listening, bound.port);
    note(bound.port ? xformat("network:bind:%u", bound.port) : xstrdup("network:localhost:*"));
}

static void note_connection(const struct boundary *boundary, const struct act *act)
{
    bool is_local = address_is_loopback(&act->address);

    if (act->port == DNS_PORT || (is_local && ports_has(&boundary->connect_ports, act->port)))
        return;
    if (is_local && (listens_on_any_port || ports_has(&listening, act->port)))
        note(xstrdup("network:localhost:*"));
    else
        note(xformat("network:connect:%u", act->port));
}

void usage_observe(const struct boundary *boundary, const struct act *act)
{
    if (act->kind == ACT_WRITE || (act->kind == ACT_READ && act->creates)) {
        note_write(act->path, false);
    } else if (act->kind == ACT_CHANGE_ENTRY || (act->kind == ACT_BIND && act->path)) {
        note_write(act->path, true);
        note_write(act->other_path, true);
    } else if (act->kind == ACT_BIND && act->is_tcp) {
        bound = *act;
    } else if (act->kind == ACT_LISTEN && bound.thread == act->thread && bound.fd == act->fd) {
        note_listener();
        bound.thread = 0;
    } else if (act->kind == ACT_CONNECT && act->is_tcp && act->error != ECONNREFUSED) {
        note_connection(boundary, act);
    } else if (act->kind == ACT_CONNECT && act->path && act->error == 0 &&
               !strstr(act->path, "/nscd/")) {
        note_write(act->path, false);
    }
}

void usage_collect(struct strings *out)
{
    AUTO_TEXT struct text all = { 0 };

    must((int)lseek(record, 0, SEEK_SET), "read what the tracer saw");
    must_succeed(fd_read_all(record, SIZE_MAX, &all), "read what the tracer saw");
    for (size_t at = 0; at < all.length; at += strlen(all.data + at) + 1)
        strings_add(out, all.data + at);
}
