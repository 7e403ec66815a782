#include "init/cli/stages.h"

#include <unistd.h>

#include "init/confine/confine.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/tree.h"
#include "init/plan/apps.h"
#include "init/plan/checks.h"
#include "init/plan/command.h"
#include "init/plan/containment.h"
#include "init/plan/daemons.h"
#include "init/plan/direct.h"
#include "init/plan/egress.h"
#include "init/plan/environment.h"
#include "init/plan/hints.h"
#include "init/plan/implicit.h"
#include "init/plan/like_berth.h"
#include "init/plan/places.h"
#include "init/plan/resources.h"
#include "init/plan/warnings.h"
#include "init/supervisor/approvals.h"
#include "init/supervisor/certificates.h"
#include "init/supervisor/cgroups.h"
#include "init/supervisor/control.h"
#include "init/supervisor/daemons.h"
#include "init/supervisor/files.h"
#include "init/supervisor/folders.h"
#include "init/supervisor/helpers.h"
#include "init/supervisor/keeper.h"
#include "init/supervisor/output.h"
#include "init/supervisor/record.h"
#include "init/supervisor/setgid.h"
#include "init/supervisor/signals.h"
#include "init/supervisor/stdio.h"
#include "init/supervisor/users.h"

static struct run *current; /* for when it is refused */

static void inherit(struct plan *plan)
{
    env_inherit(&plan->env);
}

static void isolate(struct run *run)
{
    (void)run;
    signals_block();
    must_succeed(seal_descriptors(), "close inherited descriptors");
}

static void adopt_booted(struct run *run)
{
    plan_exec(&run->draft, run->booted_boundary, run->booted_env);
}

static void fork_keeper(struct run *run)
{
    run->keeper = keeper_start(run->runtime.plan->private_folder);
}

static void open_loop(struct run *run)
{
    supervisor_init(&run->supervisor, &run->runtime, run->keeper);
    approvals_open(run->supervisor.loop, run->runtime.plan);
}

static void open_control(struct run *run)
{
    run->has_operator = control_open(&run->supervisor);
}

static void listen_for_apps(struct run *run)
{
    listeners_open(&run->listeners, &run->runtime);
}

static void listen_for_containers(struct run *run)
{
    listeners_serve(&run->listeners, path_absolute(run->served_path));
}

static void start_helpers(struct run *run)
{
    helpers_start(run->supervisor.loop, &run->runtime, &run->listeners, run->has_operator);
}

static void mend_peers(struct run *run)
{
    setgid_mend_peers(run->supervisor.loop, run->runtime.plan);
}

static void open_output(struct run *run)
{
    struct trust trust = boundary_trust(&run->runtime.instances->boundary);

    output_open(run->supervisor.loop, run->runtime.plan->settings, &trust);
}

static void inspect_before(struct run *run)
{
    inspection_begin(&run->inspection, &run->runtime);
}

static void inspect_after(struct run *run)
{
    inspection_end(&run->inspection, &run->supervisor);
}

static void supervise(struct run *run)
{
    supervisor_run(&run->supervisor);
}

static void announce_end(struct run *run)
{
    record_end(run->supervisor.exit_code);
}

static void clean_up(struct run *run)
{
    stdio_restore();
    places_restore(&run->runtime);
    if (run->listeners.served_path)
        unlink(run->listeners.served_path);
    if (run->draft.private_folder)
        tree_remove(run->draft.private_folder);
}

#define BOOT    RUN_BOOT
#define SERVE   RUN_SERVE_EGRESS
#define CONTAIN RUN_CONTAINED
#define LEARN   RUN_LEARN
#define EXEC    RUN_EXEC
#define ONE_OFF (CONTAIN | RUN_UNCONFINED | LEARN)
#define ALL     (BOOT | SERVE | ONE_OFF | EXEC)
#define DRY     0x100 /* --describe and --why take this stage too, so it may change nothing. */

/* Each row has one function, whose type says what it may change. */
static const struct stage {
    unsigned runs;
    void (*plan)(struct plan *);
    void (*with_plan)(const struct plan *);
    void (*runtime)(struct runtime *);
    void (*with_runtime)(const struct runtime *);
    void (*run)(struct run *);
} stages[] = {
    /* clang-format off */
    { ALL,                            .run = isolate },
    { ALL,                            .plan = record_open },

    /* Planning */
    { DRY | ALL,                      .plan = inherit },
    { DRY | BOOT | SERVE,             .plan = plan_shared_secrets },
    { DRY | (ALL & ~EXEC),            .plan = plan_begin },
    { DRY | BOOT | SERVE,             .plan = plan_apps },
    { DRY | ONE_OFF,                  .plan = plan_containment },
    { EXEC,                           .run = adopt_booted },
    { DRY | BOOT | SERVE | CONTAIN | LEARN, .plan = plan_direct },
    { BOOT,                           .with_plan = check_identity },
    { BOOT | CONTAIN,                 .with_plan = check_audit_file },
    { DRY | BOOT,                     .plan = plan_daemons },
    { DRY | BOOT | SERVE | ONE_OFF,   .plan = plan_egress },
    { DRY | BOOT | SERVE,             .plan = plan_app_secrets },
    { BOOT | SERVE | CONTAIN,         .plan = plan_stand_ins },
    { BOOT,                           .plan = plan_remote_egress },
    { DRY | (ALL & ~SERVE),           .plan = environment_plan_given },
    { DRY | (ALL & ~SERVE),           .plan = plan_commands },
    { CONTAIN | LEARN,                .plan = plan_private_folder },
    { BOOT | CONTAIN,                 .with_plan = check_guarantees },

    /* Set-up. The plan is constant from here on. */
    { DRY | ALL,                      .runtime = runtime_begin },
    { DRY | (ALL & ~SERVE),           .runtime = resources_assign },
    { ONE_OFF | EXEC,                 .run = fork_keeper },
    { ALL,                            .run = open_loop },
    { BOOT | SERVE,                   .run = open_control },
    { BOOT,                           .with_plan = record_boot },
    { BOOT,                           .with_plan = like_berth_announce },
    { BOOT,                           .runtime = cgroups_make },
    { CONTAIN | LEARN,                .runtime = folders_make_private },
    { BOOT | CONTAIN,                 .runtime = runtime_claim_fences },
    { BOOT | ONE_OFF,                 .run = listen_for_apps },
    { SERVE,                          .run = listen_for_containers },
    { DRY | BOOT | ONE_OFF,           .runtime = runtime_allow_broker },
    { BOOT | SERVE | ONE_OFF,         .run = start_helpers },
    { BOOT,                           .with_plan = users_add },
    { BOOT,                           .runtime = folders_make_own },
    { BOOT,                           .run = mend_peers },
    { DRY | BOOT,                     .runtime = environment_for_apps },
    { CONTAIN | LEARN,                .runtime = environment_for_command },
    { BOOT | CONTAIN | LEARN,         .runtime = environment_for_proxy },
    { BOOT,                           .runtime = files_publish_policies },
    { BOOT,                           .runtime = like_berth_write_policies },
    { BOOT | ONE_OFF,                 .runtime = certificates_publish },
    { BOOT,                           .with_runtime = warnings_print },
    { BOOT | CONTAIN,                 .with_runtime = resources_warn },
    { BOOT | SERVE | CONTAIN,         .with_plan = warnings_print_for_roots },

    /* A daemon may mount over a path, and rules bind to what is there when they are made. */
    { BOOT,                           .with_runtime = daemons_start },
    { CONTAIN,                        .with_runtime = places_look_ahead },
    { BOOT | CONTAIN,                 .with_plan = folders_make_granted },
    { DRY | BOOT,                     .runtime = like_berth_grant_packages },
    { DRY | BOOT | CONTAIN,           .runtime = implicit_grant },
    { DRY | CONTAIN,                  .runtime = places_for_command },
    { BOOT | CONTAIN | EXEC,          .runtime = places_for_calls },
    { CONTAIN | LEARN,                .runtime = places_for_tools },
    { CONTAIN,                        .with_runtime = warnings_print_for_command },
    { BOOT | CONTAIN,                 .with_runtime = check_hiding },
    { BOOT | ONE_OFF,                 .runtime = files_publish_boundaries },
    { BOOT,                           .with_runtime = secrets_check_files },

    /* Running */
    { ALL,                            .runtime = environment_restore_given },
    { ONE_OFF | EXEC,                 .run = open_output },
    { BOOT | CONTAIN | EXEC,          .run = inspect_before },
    { ALL,                            .run = supervise },
    { BOOT | CONTAIN | EXEC,          .run = inspect_after },
    { BOOT | SERVE,                   .run = announce_end },
    { ALL,                            .run = clean_up },
    /* clang-format on */
};

static void take(const struct stage *stage, struct run *run)
{
    if (stage->plan)
        stage->plan(&run->draft);
    else if (stage->with_plan)
        stage->with_plan(run->runtime.plan);
    else if (stage->runtime)
        stage->runtime(&run->runtime);
    else if (stage->with_runtime)
        stage->with_runtime(&run->runtime);
    else
        stage->run(run);
}

struct run *run_new(enum run_kind kind, const struct settings *settings)
{
    struct run *run = xalloc(sizeof(*run));

    run->draft = (struct plan){ .kind = kind, .settings = settings, .secrets = &run->secrets };
    run->runtime.plan = &run->draft;
    run->keeper = -1;
    return run;
}

int run_stages(struct run *run)
{
    for (const struct stage *stage = stages; stage < stages + COUNT_OF(stages); stage++)
        if ((stage->runs & run->draft.kind) && (!run->draft.is_dry || (stage->runs & DRY)))
            take(stage, run);
    log_drain();
    return run->supervisor.exit_code;
}

static void report(const struct run *run, struct outcome outcome)
{
    const struct settings *settings = run->draft.settings;

    outcome.containment =
        run->draft.kind == RUN_EXEC ? "policy" : containment_names[settings->containment];
    output_report(settings, &outcome);
    log_drain();
}

int run_report(const struct run *run, const struct strings *denied)
{
    AUTO_STRINGS struct strings hints = { 0 };
    AUTO_TEXT struct text line = { 0 };

    if (run->draft.kind == RUN_CONTAINED)
        hints_find(&hints, &line, &run->runtime, &run->supervisor.children->emulator,
                   run->supervisor.exit_code);
    if (hints.count && !run->draft.settings->json)
        log_warning(NULL, "%s", line.data);
    report(run, (struct outcome){ .exit_code = run->supervisor.exit_code,
                                  .hints = hints,
                                  .timed_out = run->supervisor.timed_out,
                                  .denied = denied });
    return run->supervisor.exit_code;
}

static void on_refusal(const char *reason, int status)
{
    supervisor_abandon(&current->supervisor);
    clean_up(current);
    if (current->draft.settings->json)
        report(current, (struct outcome){ .exit_code = status, .error = reason });
}

void run_prepare(struct run *run)
{
    current = run;
    stdio_fill();
    log_open(run->draft.settings->quiet);
    refuse_then(on_refusal);
}

enum run_kind run_kind_of(const struct settings *settings)
{
    if (settings->containment == CONTAIN_BY_POLICY)
        return RUN_BOOT;
    return settings->containment == CONTAIN_NOTHING ? RUN_UNCONFINED : RUN_CONTAINED;
}
