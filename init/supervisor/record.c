#include "init/supervisor/record.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/memory.h"

void record_open(struct plan *plan)
{
    const struct settings *settings = plan->settings;
    AUTO_STRINGS struct strings writable = { 0 };
    struct trust trust = { .owner = plan->kind == RUN_BOOT ? 0 : geteuid(), .writable = &writable };
    char id[BOOT_ID_SIZE];
    uint16_t r[8];

    must_succeed(random_bytes(r, sizeof(r)), "get random numbers");
    snprintf(id, sizeof(id), "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", r[0], r[1], r[2],
             r[3] & 0xfff, 0x8000 | (r[4] & 0x3fff), r[5], r[6], r[7]);
    if (settings->log_is_text)
        log_set_format(log_wants_colour(STDERR_FILENO) ? LOG_TEXT_IN_COLOUR : LOG_TEXT);
    audit_keep_all(env_switch_is("AGENT_INIT_AUDIT_LIMIT", false));
    audit_open(id, -1, plan->kind & RUNS_FROM_FILES);
    if (plan->kind == RUN_BOOT)
        log_from("berth:entrypoint", "boot id: %s", id);
    if (!settings->audit_path)
        return;
    if (plan->kind & (RUN_CONTAINED | RUN_UNCONFINED))
        strings_adopt(&writable, path_absolute("."));
    audit_open(id,
               walk_open_output(settings->audit_path, O_APPEND, &trust, "the audit log",
                                &plan->audit_path),
               audit_is_on_stderr());
    audit_resume(plan->audit_path);
}

void record_boot(const struct plan *plan)
{
    struct event event;
    struct json *json = audit_begin(&event, "boot_started", NULL);

    json_open_list(json, "apps");
    for (size_t i = 0; i < plan->app_count; i++)
        json_string(json, NULL, plan->apps[i].name);
    json_close(json);
    audit_end(&event);
}

void record_end(int exit_code)
{
    struct event event;

    json_number(audit_begin(&event, "boot_ended", NULL), "exitCode", exit_code);
    audit_end(&event);
}
