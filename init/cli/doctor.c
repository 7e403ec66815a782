#include "init/cli/doctor.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "init/cli/page.h"
#include "init/confine/landlock.h"
#include "init/confine/socket_call.h"
#include "init/explain/probes.h"
#include "init/supervisor/file_guard.h"

static const char *const results[] = {
    [TRIAL_HELD] = "held",
    [TRIAL_OPEN] = "not held",
    [TRIAL_UNTESTED] = "untested",
};

/* One blocked attempt does not make a guarantee, so both the trial and the plan must say so. */
static enum trial_result result_of(const struct trial *trial)
{
    return trial->standing.held_by ? trial->finding : TRIAL_OPEN;
}

static char *detail_of(const struct trial *trial)
{
    const struct standing *standing = &trial->standing;

    if (!standing->held_by)
        return xformat("%s; %s%s", standing->loss, standing->is_fault ? "" : "needs ",
                       standing->needs);
    if (trial->finding == TRIAL_OPEN)
        return xformat("%s should hold this, and did not: %s", standing->held_by, standing->loss);
    return trial->finding == TRIAL_HELD ? xformat("by %s", standing->held_by)
                                        : xstrdup(trial->why_untested);
}

/* Hardening never stops a boot. Direct ports do, but only of a policy that has them, and so do
 * sandbox.hide and sandbox.exec, which hold wherever writes do, and protected paths. */
static bool is_sound(const struct trial trials[GUARANTEE_COUNT])
{
    for (enum guarantee guarantee = 0; guarantee < GUARANTEE_COUNT; guarantee++) {
        const struct trial *trial = &trials[guarantee];
        bool is_needed = trial->standing.is_declared && guarantee != GUARANTEE_TCP_PORTS &&
                         guarantee != GUARANTEE_HIDING && guarantee != GUARANTEE_PROGRAMS &&
                         guarantee != GUARANTEE_PROTECTION;

        if ((is_needed && result_of(trial) != TRIAL_HELD) ||
            (trial->standing.held_by && trial->finding == TRIAL_OPEN))
            return false;
    }
    return true;
}

static void print_json(const struct trial trials[GUARANTEE_COUNT], const struct utsname *system)
{
    struct text document = { 0 };
    struct json json = { .out = &document };

    json_open_map(&json, NULL);
    json_bool(&json, "ok", is_sound(trials));
    json_string(&json, "kernel", system->release);
    json_number(&json, "landlockAbi", landlock_abi());
    json_bool(&json, "directConnections", !socket_call_fault());
    json_open_list(&json, "guarantees");
    for (const struct trial *trial = trials; trial < trials + GUARANTEE_COUNT; trial++) {
        AUTO_FREE char *detail = detail_of(trial);

        json_open_map(&json, NULL);
        json_string(&json, "name", trial->standing.name);
        json_bool(&json, "held", result_of(trial) == TRIAL_HELD);
        json_string(&json, "result", results[result_of(trial)]);
        json_bool(&json, "hardening", !trial->standing.is_declared);
        json_string(&json, "detail", detail);
        json_close(&json);
    }
    json_close(&json);
    json_close(&json);
    print_document(&document);
}

static void print_table(const struct trial trials[GUARANTEE_COUNT], const struct utsname *system)
{
    struct page page = { .fd = STDOUT_FILENO };

    page_line(&page, PLAIN, "Linux %s on %s, Landlock ABI %d, started as uid %u", system->release,
              system->machine, landlock_abi(), geteuid());
    page_break(&page);
    page_heading(&page, "GUARANTEE,RESULT,DETAIL");
    for (const struct trial *trial = trials; trial < trials + GUARANTEE_COUNT; trial++) {
        AUTO_FREE char *detail = detail_of(trial);
        enum trial_result result = result_of(trial);

        page_cell(&page, PLAIN, "%s", trial->standing.name);
        page_cell(&page,
                  result == TRIAL_HELD          ? GOOD
                  : trial->standing.is_declared ? BAD
                                                : CAUTION,
                  "%s", results[result]);
        page_cell(&page, PLAIN, "%s", detail);
        page_end_row(&page);
    }
    page_break(&page);
    if (!is_sound(trials))
        page_line(&page, BAD, "Policies cannot be relied on here.");
    else if (result_of(&trials[GUARANTEE_TCP_PORTS]) != TRIAL_HELD)
        page_line(&page, CAUTION,
                  "Policies are enforced here, except those with direct ports, which are refused.");
    else
        page_line(&page, GOOD, "Policies are enforced here.");
    if (socket_call_fault())
        page_line(&page, CAUTION,
                  "Clients must use the proxy: there are no direct connections, because %s.",
                  socket_call_fault());
    if (geteuid() == 0 && identity_has_one_uid())
        page_line(&page, CAUTION,
                  "This container maps no other uid than root's, so a boot needs --best-effort.");
    else if (geteuid() == 0 && !identity_can_switch())
        page_line(&page, CAUTION,
                  "Root cannot change uid here, so a boot needs another user (docker run --user).");
    page_print(&page);
}

int mode_doctor(const struct invocation *invocation)
{
    struct trial trials[GUARANTEE_COUNT];
    struct utsname system = { 0 };

    uname(&system);
    probes_run(trials, file_guard_try);
    if (invocation->settings.json)
        print_json(trials, &system);
    else if (!invocation->settings.quiet)
        print_table(trials, &system);
    return is_sound(trials) ? EXIT_YES : EXIT_NO;
}
