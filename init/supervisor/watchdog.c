#include "init/supervisor/watchdog.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "init/os/borrow.h"
#include "init/os/census.h"
#include "init/supervisor/services.h"

/* The next look comes before a process that fills memory this fast could reach the limit. */
#define BYTES_A_SECOND 2e9
#define INTERVAL_MIN   0.02
#define INTERVAL_MAX   0.5

/* However many processes there are, looking takes at most a tenth of a core. */
#define REST_PER_WORK 10

struct watch {
    const struct instance *instance;
    enum kill_reason reason;
    uint64_t limit;
    bool was_over;
};

struct command {
    pid_t pid;
    const struct instance *instance;
    struct kills kills;
};

static struct {
    const struct runtime *runtime;
    pid_t self;
    int own_filters;
    ev_timer timer;
    struct watch *watches;
    size_t watch_count;
    struct command *commands;
    size_t command_count;
} state;

static struct command *find_command(pid_t pid)
{
    for (size_t i = 0; i < state.command_count; i++)
        if (state.commands[i].pid == pid)
            return &state.commands[i];
    return NULL;
}

static void forget_ended_commands(void)
{
    for (size_t i = state.command_count; i-- > 0;) {
        if (kill(state.commands[i].pid, 0) == 0 || errno != ESRCH)
            continue;
        codec_free(kills_coder, &state.commands[i].kills);
        state.commands[i] = state.commands[--state.command_count];
    }
}

void watchdog_add_command(size_t app, pid_t pid)
{
    forget_ended_commands();
    if (find_command(pid))
        return;
    *APPEND(state.commands, state.command_count) =
        (struct command){ .pid = pid, .instance = &state.runtime->instances[app] };
}

const struct kills *watchdog_kills_below(pid_t pid)
{
    static const struct kills none;
    const struct command *command = find_command(pid);

    return command ? &command->kills : &none;
}

/* A command whose caller has gone is our child, and must not be counted twice. */
static bool is_exempt(pid_t pid)
{
    size_t count;
    struct service *const *services = services_list(&count);

    for (size_t i = 0; i < count; i++)
        if (services[i]->pid == pid)
            return true;
    return find_command(pid);
}

/* A boot also inherits the orphans of daemons and of `docker exec`, which may have the app's uid.
 * They do not have its filters. */
static bool belongs(const struct member *member, const struct instance *instance)
{
    const struct command *command = find_command(member->root);

    if (state.runtime->plan->kind != RUN_BOOT)
        return true;
    return member->uid == instance->boundary.identity.uid &&
           (!command || command->instance == instance) &&
           (member->filters > state.own_filters || state.own_filters < 0);
}

static uint64_t total(const struct census *census, bool with_commands)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < census->count; i++)
        if (with_commands || census->members[i].root == state.self)
            sum += census->members[i].bytes;
    return sum;
}

/* Without CAP_SYS_PTRACE, root sees another user's mappings only as that user. */
static void apportion(struct census *census, const struct identity *identity)
{
    BORROW(identity);

    for (size_t i = 0; i < census->count; i++)
        census_apportion(&census->members[i]);
}

/* Commands go first, unless the app would not fit even without them. */
static struct member *choose_victim(struct census *census, uint64_t limit)
{
    bool spares_app = total(census, false) <= limit;
    struct member *largest = NULL;

    for (size_t i = 0; i < census->count; i++) {
        struct member *member = &census->members[i];
        bool is_command = member->root != state.self;

        if (is_command == spares_app && (!largest || member->bytes > largest->bytes))
            largest = member;
    }
    return largest;
}

static void kill_until_it_fits(struct census *census, const struct watch *watch)
{
    for (uint64_t used; (used = total(census, true)) > watch->limit;) {
        struct member *victim = choose_victim(census, watch->limit);
        struct command *command = find_command(victim->root);
        struct kill kill = { watch->reason, victim->pid, victim->name, watch->limit, used };

        victim->bytes = 0;
        if (!census_kill(victim))
            continue;
        kills_report(watch->instance->app->name, &kill);
        if (command)
            kills_add(&command->kills, &kill);
    }
}

static bool one_exceeds(const struct census *census, uint64_t limit)
{
    for (size_t i = 0; i < census->count; i++)
        if (census->members[i].bytes > limit)
            return true;
    return false;
}

static struct census take_census(void)
{
    struct census everyone = { 0 };

    forget_ended_commands();
    census_take(&everyone, state.self, is_exempt);
    for (size_t i = 0; i < state.command_count; i++)
        census_take(&everyone, state.commands[i].pid, NULL);
    return everyone;
}

static struct census members_of(const struct instance *instance, const struct census *everyone)
{
    struct census own = { 0 };

    for (size_t i = 0; i < everyone->count; i++)
        if (belongs(&everyone->members[i], instance))
            *APPEND(own.members, own.count) = everyone->members[i];
    return own;
}

/* Returns how many bytes are left. */
static uint64_t enforce(struct watch *watch, const struct census *everyone)
{
    struct census own = members_of(watch->instance, everyone);

    /* The quick sum counts a page once for each process that shares it. */
    if (total(&own, true) > watch->limit)
        apportion(&own, &watch->instance->boundary.identity);
    uint64_t used = total(&own, true);
    bool is_over = used > watch->limit;

    /* A sum is not of one instant, and forks can swell it, so it has to be seen twice. */
    bool is_certain = is_over && (watch->was_over || one_exceeds(&own, watch->limit));
    if (is_certain)
        kill_until_it_fits(&own, watch);
    watch->was_over = is_over && !is_certain;
    free(own.members);
    return is_over ? 0 : watch->limit - used;
}

static double cpu_seconds(void)
{
    struct timespec spent = { 0 };

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return (double)spent.tv_sec + (double)spent.tv_nsec / 1e9;
}

static void on_tick(struct ev_loop *loop, ev_timer *watcher, int events)
{
    double began = cpu_seconds(), interval = INTERVAL_MAX;
    struct census everyone = take_census();
    bool is_in_doubt = false;

    (void)events;
    for (size_t i = 0; i < state.watch_count; i++) {
        double safe = (double)enforce(&state.watches[i], &everyone) / BYTES_A_SECOND;

        interval = safe < interval ? safe : interval;
        is_in_doubt |= state.watches[i].was_over;
    }
    free(everyone.members);

    double rest = is_in_doubt ? 0 : (cpu_seconds() - began) * REST_PER_WORK;
    interval = interval > rest ? interval : rest;
    watcher->repeat = interval > INTERVAL_MIN ? interval : INTERVAL_MIN;
    ev_now_update(loop);
    ev_timer_again(loop, watcher);
}

static void look_at_self(void)
{
    struct member self = { 0 };

    state.self = getpid();
    census_read(&self, state.self);
    state.own_filters = self.filters;
}

bool watchdog_measure(uint64_t *bytes)
{
    if (!census_is_possible())
        return false;
    look_at_self();
    struct census everyone = take_census();
    EACH_INSTANCE (instance, state.runtime) {
        struct census own = members_of(instance, &everyone);

        if (own.count > 1)
            apportion(&own, &instance->boundary.identity);
        *bytes++ = total(&own, true);
        free(own.members);
    }
    free(everyone.members);
    return true;
}

static void add_watch(const struct instance *instance, enum kill_reason reason, uint64_t limit)
{
    *APPEND(state.watches, state.watch_count) = (struct watch){ instance, reason, limit, false };
}

void watchdog_start(struct ev_loop *loop, const struct runtime *runtime)
{
    state.runtime = runtime;
    EACH_INSTANCE (instance, runtime) {
        const struct boundary *boundary = &instance->boundary;

        if (boundary->limits.command_memory)
            add_watch(instance, KILLED_FOR_COMMAND_LIMIT, boundary->limits.command_memory);

        /* For an --exec, the init that booted the app does this. */
        if (boundary->limits.memory == HELD_BY_WATCHDOG && runtime->plan->kind != RUN_EXEC)
            add_watch(instance, KILLED_FOR_APP_LIMIT,
                      resources_memory_bytes(&boundary->policy->resources));
    }
    if (!state.watch_count)
        return;
    look_at_self();
    ev_timer_init(&state.timer, on_tick, 0, INTERVAL_MIN);
    ev_timer_again(loop, &state.timer);
}
