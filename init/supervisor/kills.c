#include "init/supervisor/kills.h"

#include <sys/inotify.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/os/cgroup.h"
#include "init/plan/resources.h"
#include "policy/util/file.h"

#define KILLS_MAX 32

/* The kernel's counts for one cgroup. */
struct counter {
    const char *app; /* NULL if they are not of a single app */
    char *group;
    const char *file;
    uint64_t kills, times_full;
};

static struct {
    const struct plan *plan;
    struct counter counters[APPS_MAX];
    size_t counter_count;
    ev_io changes;
    struct kills all;
    uint64_t counts[APPS_MAX];
} state;

void kills_add(struct kills *list, const struct kill *kill)
{
    if (list->count == KILLS_MAX)
        return;
    struct kill *copy = APPEND(list->items, list->count);
    *copy = *kill;
    copy->name = kill->name ? xstrdup(kill->name) : NULL;
}

static void code_kill(struct codec *codec, void *value)
{
    struct kill *kill = value;

    CODEC_NUMBER(codec, "reason", kill->reason, 0, KILL_REASON_COUNT - 1);
    CODEC_NUMBER(codec, "pid", kill->pid, 0, INT32_MAX);
    codec_optional(codec, "name", &kill->name);
    CODEC_NUMBER(codec, "limit", kill->limit, 0, INT64_MAX);
    CODEC_NUMBER(codec, "used", kill->used, 0, INT64_MAX);
}

void kills_coder(struct codec *codec, void *value)
{
    struct kills *list = value;

    CODEC_LIST(codec, "kills", list->items, list->count, code_kill);
}

static void write_fields(struct json *json, const struct kill *kill)
{
    static const char *const reasons[KILL_REASON_COUNT] = {
        [KILLED_FOR_APP_LIMIT] = "app_memory_limit",
        [KILLED_FOR_COMMAND_LIMIT] = "command_memory_limit",
        [KILLED_FOR_CONTAINER] = "container_out_of_memory",
    };

    json_string(json, "reason", reasons[kill->reason]);
    json_string(json, "by", kill->pid ? "watchdog" : "kernel");
    if (kill->pid) {
        json_number(json, "pid", kill->pid);
        json_string(json, "process", kill->name);
        json_number(json, "usedBytes", (int64_t)kill->used);
    }
    if (kill->limit)
        json_number(json, "limitBytes", (int64_t)kill->limit);
}

void kills_write(struct json *json)
{
    if (state.all.count == 0)
        return;
    json_open_list(json, "killed");
    for (size_t i = 0; i < state.all.count; i++) {
        json_open_map(json, NULL);
        write_fields(json, &state.all.items[i]);
        json_close(json);
    }
    json_close(json);
}

static void explain(const char *app, const struct kill *kill)
{
    AUTO_FREE char *limit = format_size(kill->limit), *used = format_size(kill->used);
    const char *setting = kill->reason == KILLED_FOR_APP_LIMIT ? "resources.memory_mb" : "--memory";
    AUTO_FREE char *fix = xformat("use less memory, or raise %s", setting);
    AUTO_FREE char *whose = app ? xformat(" of \"%s\"", app) : xstrdup("");

    if (kill->reason == KILLED_FOR_CONTAINER)
        log_warning("use less memory, or give the container more (docker run --memory)",
                    "the kernel killed a process%s: the container or machine is out of memory",
                    whose);
    else if (!kill->pid)
        log_warning(fix, "the kernel killed a process%s: %s is %s", whose, setting, limit);
    else
        log_warning(fix, "killed %s (pid %d)%s: %s were in use, and %s is %s", kill->name,
                    kill->pid, whose, used, setting, limit);
}

void kills_report(const char *app, const struct kill *kill)
{
    struct event event;

    kills_add(&state.all, kill);
    for (size_t i = 0; app && i < state.plan->app_count; i++)
        state.counts[i] += streq(state.plan->apps[i].name, app);
    write_fields(audit_begin(&event, "process_killed", app), kill);
    audit_end(&event);
    if (!state.plan->settings->json && audit_admit(app, "kill_warning"))
        explain(state.plan->kind == RUN_BOOT ? app : NULL, kill);
}

uint64_t kills_count(size_t app)
{
    return state.counts[app];
}

/* "oom" counts the times that this group's own limit was the one reached. */
static void read_counter(struct counter *counter)
{
    counter->kills = cgroup_count(counter->group, counter->file, "oom_kill");
    if (path_within(counter->group, CGROUP_APPS))
        counter->times_full = cgroup_count(counter->group, counter->file, "oom");
}

static void look_at(struct counter *counter)
{
    struct counter now = *counter;
    struct kill kill = { .reason = KILLED_FOR_CONTAINER };

    read_counter(&now);
    if (now.kills <= counter->kills)
        return;
    AUTO_FREE char *limit = cgroup_read(counter->group, "memory.max");
    if (now.times_full > counter->times_full && limit &&
        parse_number(limit, INT64_MAX, &kill.limit))
        kill.reason = KILLED_FOR_APP_LIMIT;
    for (; counter->kills < now.kills; counter->kills++)
        kills_report(counter->app, &kill);
    *counter = now;
}

void kills_look(void)
{
    for (size_t i = 0; i < state.counter_count; i++)
        look_at(&state.counters[i]);
}

static void on_change(struct ev_loop *loop, ev_io *watcher, int events)
{
    char unused[sizeof(struct inotify_event) * APPS_MAX];

    (void)loop, (void)events;
    if (read(watcher->fd, unused, sizeof(unused)) > 0)
        kills_look();
}

/* If the kernel will not tell us, the counts are still looked at when something fails. */
static void watch_counters(struct ev_loop *loop)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0)
        return;
    for (size_t i = 0; i < state.counter_count; i++) {
        AUTO_FREE char *path = path_join(state.counters[i].group, state.counters[i].file);

        inotify_add_watch(fd, path, IN_MODIFY);
    }
    ev_io_init(&state.changes, on_change, fd, EV_READ);
    ev_io_start(loop, &state.changes);
}

static void add_counter(const char *app, const char *group, const char *file)
{
    AUTO_FREE char *path = group ? path_join(group, file) : NULL;

    if (!path || access(path, R_OK) < 0)
        return;
    state.counters[state.counter_count] = (struct counter){ app, xstrdup(group), file, 0, 0 };
    read_counter(&state.counters[state.counter_count++]);
}

void kills_open(struct ev_loop *loop, const struct runtime *runtime)
{
    state.plan = runtime->plan;
    EACH_INSTANCE (instance, runtime)
        add_counter(instance->app->name, instance->boundary.limits.cgroup, "memory.events");
    if (state.counter_count && state.plan->kind == RUN_BOOT)
        watch_counters(loop);

    /* Ours is an app's, if that app has started us. */
    AUTO_FREE char *own = state.counter_count ? NULL : cgroup_own();
    add_counter(NULL, own, "memory.events");
    if (!state.counter_count) /* cgroup v1 */
        add_counter(NULL, CGROUP_ROOT "/memory", "memory.oom_control");
}
