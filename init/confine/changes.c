#include "init/confine/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "init/os/linkless.h"
#include "policy/util/file.h"

#define FLUSH_SIZE (64 << 10)

/* A program can set mtime to what it was, but not ctime. For a folder only `mode` is kept. */
struct state {
    uint64_t mode, inode, size;
    int64_t changed_seconds, changed_nanoseconds;
    uint32_t is_shut; /* What it holds is not known. */
    uint32_t is_top;  /* It is one of the folders that were asked for. */
};

struct entry {
    char *path;
    struct state state;
};

struct inventory {
    struct entry *entries;
    size_t count;
};

struct report {
    int out;
    const char *app;
    struct text lines;
    int result;
};

static void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->entries[i].path);
    free(inventory->entries);
}

static enum visit_next on_entry(const struct visit *visit, void *context)
{
    struct inventory *inventory = context;
    struct stat status;

    if (visit->error) {
        if (!inventory->count || !streq(inventory->entries[inventory->count - 1].path, visit->path))
            *APPEND(inventory->entries, inventory->count) =
                (struct entry){ xstrdup(visit->path), { .mode = S_IFDIR } };
        inventory->entries[inventory->count - 1].state.is_shut = true;
        return VISIT_SKIP;
    }
    if (fstatat(visit->folder, visit->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return VISIT_SKIP;
    struct entry *entry = APPEND(inventory->entries, inventory->count);
    entry->path = xstrdup(visit->path);
    entry->state.mode = status.st_mode;
    if (!S_ISDIR(status.st_mode))
        entry->state = (struct state){
            .mode = status.st_mode,
            .inode = status.st_ino,
            .size = (size_t)status.st_size,
            .changed_seconds = status.st_ctim.tv_sec,
            .changed_nanoseconds = status.st_ctim.tv_nsec,
        };
    return VISIT_ENTER;
}

/* A slash sorts first, so that all that a folder holds comes straight after it. */
static int compare_paths(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    int left = *a == '/' ? 1 : *a ? (unsigned char)*a + 1 : 0;
    int right = *b == '/' ? 1 : *b ? (unsigned char)*b + 1 : 0;
    return left - right;
}

static int compare_entries(const void *a, const void *b)
{
    return compare_paths(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

static bool lies_in_another(const struct strings *folders, const char *folder)
{
    for (size_t i = 0; i < folders->count; i++)
        if (!streq(folder, folders->items[i]) && path_within(folder, folders->items[i]))
            return true;
    return false;
}

static void take_inventory(struct inventory *out, const struct strings *folders)
{
    for (size_t i = 0; i < folders->count; i++) {
        size_t first = out->count;

        if (!lies_in_another(folders, folders->items[i]))
            linkless_visit(folders->items[i], on_entry, out);
        if (out->count > first)
            out->entries[first].state.is_top = true;
    }
    if (out->count)
        qsort(out->entries, out->count, sizeof(*out->entries), compare_entries);
}

/* Files are stamped by a clock that ticks. A change within the tick of the last would not show. */
static void await_tick(void)
{
    struct timespec start, now;

    clock_gettime(CLOCK_REALTIME_COARSE, &start);
    do {
        nanosleep(&(struct timespec){ .tv_nsec = 500000 }, NULL);
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
    } while (now.tv_sec == start.tv_sec && now.tv_nsec == start.tv_nsec);
}

int changes_record(int fd, const struct strings *folders)
{
    CLEANUP(inventory_free) struct inventory inventory = { 0 };
    AUTO_TEXT struct text record = { 0 };

    take_inventory(&inventory, folders);
    for (size_t i = 0; i < inventory.count; i++) {
        const struct entry *entry = &inventory.entries[i];

        text_add(&record, &entry->state, sizeof(entry->state));
        text_add(&record, entry->path, strlen(entry->path) + 1);
    }
    await_tick();
    return fd_write_all(fd, text_string(&record), record.length);
}

static int read_inventory(struct inventory *out, int fd)
{
    AUTO_TEXT struct text record = { 0 };
    int r = lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_read_all(fd, SIZE_MAX, &record);

    for (size_t at = 0; r >= 0 && at + sizeof(struct state) < record.length;) {
        struct entry *entry = APPEND(out->entries, out->count);

        memcpy(&entry->state, record.data + at, sizeof(entry->state));
        entry->path = xstrdup(record.data + at + sizeof(entry->state));
        at += sizeof(entry->state) + strlen(entry->path) + 1;
    }
    return r;
}

static void flush(struct report *report)
{
    if (report->result >= 0)
        report->result =
            fd_write_all(report->out, text_string(&report->lines), report->lines.length);
    text_cut(&report->lines, 0);
}

static void add_line(struct report *report, const char *change, const struct entry *entry)
{
    struct json json = { .out = &report->lines };
    mode_t mode = (mode_t)entry->state.mode;

    json_open_map(&json, NULL);
    json_string(&json, "change", change);
    json_string(&json, "type",
                S_ISREG(mode)   ? "file"
                : S_ISDIR(mode) ? "folder"
                : S_ISLNK(mode) ? "link"
                                : "other");
    json_string(&json, "path", entry->path);
    json_string(&json, "app", report->app);
    json_close(&json);
    text_puts(&report->lines, "\n");
    if (report->lines.length > FLUSH_SIZE)
        flush(report);
}

/* Either may be NULL. */
static void compare(struct report *report, const struct entry *old, const struct entry *new)
{
    bool is_same_kind = old && new && !((old->state.mode ^ new->state.mode) & S_IFMT);
    bool differs = !is_same_kind || memcmp(&old->state, &new->state, sizeof(old->state)) != 0;

    if (old && !is_same_kind)
        add_line(report, "removed", old);
    if (new &&differs)
        add_line(report, is_same_kind ? "changed" : "made", new);
    if (new && (new->state.is_shut || (is_same_kind && old->state.is_shut)))
        add_line(report, "unknown", new);
}

static size_t skip_contents(const struct inventory *inventory, size_t at, const char *folder)
{
    while (at < inventory->count && path_within(inventory->entries[at].path, folder))
        at++;
    return at;
}

int changes_report(int out, int inventory, const char *app)
{
    CLEANUP(inventory_free) struct inventory before = { 0 }, after = { 0 };
    AUTO_STRINGS struct strings folders = { 0 };
    struct report report = { out, app, .result = read_inventory(&before, inventory) };

    for (size_t i = 0; i < before.count; i++)
        if (before.entries[i].state.is_top)
            strings_add(&folders, before.entries[i].path);
    take_inventory(&after, &folders);
    for (size_t i = 0, j = 0; i < before.count || j < after.count;) {
        int order = i == before.count  ? 1
                    : j == after.count ? -1
                                       : compare_entries(&before.entries[i], &after.entries[j]);
        const struct entry *old = order <= 0 ? &before.entries[i++] : NULL;
        const struct entry *new = order >= 0 ? &after.entries[j++] : NULL;

        compare(&report, old, new);
        if (old && new && (old->state.is_shut || new->state.is_shut)) {
            i = skip_contents(&before, i, old->path);
            j = skip_contents(&after, j, old->path);
        }
    }
    flush(&report);
    text_free(&report.lines);
    return report.result < 0 ? report.result : 0;
}
