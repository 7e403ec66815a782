#include "init/supervisor/run.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "init/confine/confine.h"
#include "init/confine/guarantees.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/memory.h"
#include "init/os/sockets.h"
#include "init/supervisor/control.h"
#include "init/supervisor/output.h"
#include "init/supervisor/services.h"
#include "init/supervisor/setup.h"
#include "init/supervisor/supervisor.h"

static const struct settings *run_settings;
static const char *containment_name; /* for --json; NULL if none was validly given */
static char *audit_path;

/* Otherwise one of our own descriptors would take the number, and the app would inherit it. */
static void fill_closed_stdio(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF && open("/dev/null", O_RDWR) != fd &&
            open("/", O_PATH) != fd)
            _exit(EXIT_REFUSED);
}

static void clean_up(void)
{
    stdio_restore();
    own_services_unlink();
    if (supervisor.plan)
        remove_private_folder(supervisor.plan);
}

static void on_refusal(const char *reason, int status)
{
    supervisor_abandon();
    clean_up();
    if (run_settings->json)
        output_report(run_settings, &(struct outcome){ status, containment_name, reason, NULL });
}

static void open_audit(enum run_kind kind, const struct settings *settings)
{
    AUTO_STRINGS struct strings writable = { 0 };
    struct trust trust = { .owner = kind == RUN_BOOT ? 0 : geteuid(), .writable = &writable };
    char id[BOOT_ID_SIZE];
    uint16_t r[8];

    must_succeed(random_bytes(r, sizeof(r)), "get random numbers");
    snprintf(id, sizeof(id), "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", r[0], r[1], r[2],
             r[3] & 0xfff, 0x8000 | (r[4] & 0x3fff), r[5], r[6], r[7]);
    audit_open(id, -1, kind <= RUN_SERVE_EGRESS);
    if (!settings->audit_path)
        return;
    if (kind == RUN_CONTAINED)
        strings_adopt(&writable, path_absolute("."));
    audit_open(
        id, walk_open_output(settings->audit_path, O_APPEND, &trust, "the audit log", &audit_path),
        audit_is_on_stderr());
    audit_resume(audit_path);
}

void run_prepare(const struct settings *settings, bool is_exec)
{
    run_settings = settings;
    containment_name = is_exec ? "policy" : containment_names[settings->containment];
    fill_closed_stdio();
    log_open(settings->quiet);
    refuse_then(on_refusal);
}

static void begin(enum run_kind kind, const struct settings *settings)
{
    signals_block();
    must_succeed(seal_descriptors(), "close inherited descriptors");
    if (kind >= RUN_CONTAINED)
        keeper_start();
    open_audit(kind, settings);
}

static void check_audit_file(const struct plan *plan)
{
    struct stat log, stream;

    if (!audit_path)
        return;
    must(fstat(audit_file(), &log), "examine the audit log");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && stream.st_dev == log.st_dev && stream.st_ino == log.st_ino)
            refuse("name a file of its own", "the audit log %s is also the app's stdio",
                   audit_path);

    const struct app *writer = plan_who_can_replace(plan, audit_path);
    for (size_t i = 0; i < plan->app_count && plan->abi < ABI_FILES; i++)
        if (identity_may_reach(&plan->apps[i].boundary.identity, audit_path, W_OK))
            writer = &plan->apps[i];
    if (writer)
        refuse("put it outside the write grants, such as in /var/log",
               "\"%s\" could write or replace the audit log %s", writer->name, audit_path);
}

static void check_identity(const struct plan *plan)
{
    uid_t uid = geteuid();

    if (plan->privileged)
        return;
    if (uid == 0 && !plan->settings->best_effort)
        refuse(
            "add docker run --user 1000, give back CAP_SETUID, CAP_SETGID, CAP_CHOWN and CAP_KILL, "
            "or pass --best-effort",
            "the app would stay uid 0, which owns the system's files");
    log_info("cannot change uid here, so the app and the services keep uid %u", uid);
}

static PRINTF(1, 2) void log_as_entrypoint(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_from("berth:entrypoint", format, args);
    va_end(args);
}

static void record_boot(const struct plan *plan)
{
    struct event event;
    struct json *json = audit_begin(&event, "boot_started", NULL);

    json_open_list(json, "apps");
    for (size_t i = 0; i < plan->app_count; i++)
        json_string(json, NULL, plan->apps[i].name);
    json_close(json);
    audit_end(&event);
}

static int finish(int exit_code)
{
    struct event event;

    json_number(audit_begin(&event, "boot_ended", NULL), "exitCode", exit_code);
    audit_end(&event);
    clean_up();
    log_drain();
    return exit_code;
}

static struct plan *plan_boot(const struct settings *settings)
{
    struct plan *plan = plan_new(RUN_BOOT, settings);

    plan_apps(plan);
    check_identity(plan);
    check_audit_file(plan);
    plan_daemons(plan);
    plan_egress(plan);
    plan_secrets(plan);
    plan_remote_egress(plan);
    EACH_APP (app, plan) {
        plan_command(plan, app, true);
        guarantees_require(&app->boundary, settings->best_effort);
    }
    return plan;
}

int run_boot(const struct settings *settings)
{
    begin(RUN_BOOT, settings);
    log_as_entrypoint("boot id: %s", audit_boot_id());
    struct plan *plan = plan_boot(settings);

    supervisor_init(plan);
    control_open(plan);
    record_boot(plan);
    EACH_APP (app, plan)
        fence_claim(&app->boundary.fence);
    own_services_listen(plan, NULL);
    own_services_start(plan);
    setup_users(plan);
    setup_own_folders(plan);
    EACH_APP (app, plan) {
        plan_app_environment(plan, app);
        setup_policy_copy(plan, app);
    }
    setup_certificates(plan);
    plan_warn(plan);

    /* A daemon may mount over a path, and rules bind to what is there when they are made. */
    daemons_start(plan);
    setup_write_paths(plan);
    EACH_APP (app, plan) {
        refuse_for(app->name);
        plan_implicit(plan, app);
        guarantees_require_hiding(&app->boundary, settings->best_effort);
        setup_snapshot(plan, app);
    }
    plan_check_secret_files(plan);
    return finish(supervisor_run());
}

int run_serve_egress(const struct settings *settings, const char *socket)
{
    begin(RUN_SERVE_EGRESS, settings);
    struct plan *plan = plan_new(RUN_SERVE_EGRESS, settings);

    plan_apps(plan);
    if (!plan_needs_broker(plan))
        refuse("add network:host:NAME to its capabilities", "\"%s\" is granted no host",
               plan->apps[0].name);
    plan_egress(plan);
    plan_secrets(plan);
    supervisor_init(plan);
    own_services_listen(plan, path_absolute(socket));
    own_services_start(plan);
    return finish(supervisor_run());
}

static int run_command(struct plan *plan)
{
    struct trust trust = boundary_trust(&plan->apps[0].boundary);

    output_open(plan->settings, &trust);
    int exit_code = supervisor_run();
    clean_up();
    return exit_code;
}

int run_contained(enum run_kind kind, const struct settings *settings)
{
    begin(kind, settings);
    struct plan *plan = plan_new(kind, settings);

    plan_containment(plan);
    struct app *app = &plan->apps[0];
    bool confined = app->boundary.containment != CONTAIN_NOTHING;
    supervisor_init(plan);
    plan_egress(plan);
    if (kind == RUN_LEARN) { /* The command may be an app, which expects a bus. */
        setup_private_folder(plan);
        plan->bus_socket = xformat("%s/bus.sock", app->scratch);
    }
    own_services_listen(plan, NULL);
    boundary_plan_network(&app->boundary, &plan->site);
    if (confined) {
        guarantees_require(&app->boundary, settings->best_effort);
        fence_claim(&app->boundary.fence);
        check_audit_file(plan);
        setup_write_paths(plan);
        setup_private_folder(plan);
    }
    plan_containment_environment(plan);
    if (confined || kind == RUN_LEARN)
        plan_proxy_environment(plan, app);
    setup_certificates(plan);
    plan_command(plan, app, true);
    plan_implicit(plan, app);
    guarantees_require_hiding(&app->boundary, settings->best_effort);
    setup_snapshot(plan, app);
    own_services_start(plan);
    return run_command(plan);
}

int run_exec(struct plan *plan)
{
    begin(RUN_EXEC, plan->settings);
    supervisor_init(plan);
    return run_command(plan);
}

int run_report(int exit_code, const struct strings *denied)
{
    AUTO_STRINGS struct strings own = { 0 };

    status_list_denied(&own, 0, 0);
    output_report(run_settings,
                  &(struct outcome){ exit_code, containment_name, NULL, denied ? denied : &own });
    log_drain();
    return exit_code;
}
