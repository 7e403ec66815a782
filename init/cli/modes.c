#include "init/cli/modes.h"

#include <unistd.h>

#include "init/cli/check.h"
#include "init/cli/doctor.h"
#include "init/cli/exec.h"
#include "init/cli/explain.h"
#include "init/cli/help.h"
#include "init/cli/learn.h"
#include "init/cli/operate.h"
#include "init/cli/rpc.h"
#include "init/cli/topics.h"
#include "init/cli/watch.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/supervisor/denials.h"

static int mode_boot(struct run *run, const struct invocation *invocation)
{
    (void)invocation;
    return run_stages(run);
}

static int mode_containment(struct run *run, const struct invocation *invocation)
{
    AUTO_STRINGS struct strings denied = { 0 };

    if (invocation->settings.containment == CONTAIN_NOTHING)
        log_warning(NULL, "danger-full-access: this command is not confined at all");
    run_stages(run);
    denials_list(&denied, 0, 0);
    return run_report(run, &denied);
}

static int mode_serve_egress(const struct invocation *invocation)
{
    struct run *run = run_new(RUN_SERVE_EGRESS, &invocation->settings);

    run->served_path = invocation->operands.items[0];
    run_prepare(run);
    return run_stages(run);
}

/* A mode either runs a command, and then fails with 125, or else answers yes or no. */
static const struct {
    int (*answer)(const struct invocation *);
    int (*run)(struct run *, const struct invocation *);
    enum run_kind kind; /* 0 if the settings decide */
} actions[MODE_COUNT] = {
    [MODE_BOOT] = { .run = mode_boot, .kind = RUN_BOOT },
    [MODE_CONTAINMENT] = { .run = mode_containment },
    [MODE_EXEC] = { .run = mode_exec, .kind = RUN_EXEC },
    [MODE_LEARN] = { .run = mode_learn, .kind = RUN_LEARN },
    [MODE_CHECK] = { .answer = mode_check },
    [MODE_COMPILE] = { .answer = mode_compile },
    [MODE_DESCRIBE] = { .answer = mode_describe },
    [MODE_WHY] = { .answer = mode_why },
    [MODE_DOCTOR] = { .answer = mode_doctor },
    [MODE_STATUS] = { .answer = mode_status },
    [MODE_METRICS] = { .answer = mode_metrics },
    [MODE_RPC] = { .answer = mode_rpc },
    [MODE_PUBLISH] = { .answer = mode_publish },
    [MODE_SUBSCRIBE] = { .answer = mode_subscribe },
    [MODE_PENDING] = { .answer = mode_pending },
    [MODE_APPROVE] = { .answer = mode_answer },
    [MODE_REJECT] = { .answer = mode_answer },
    [MODE_GRANT] = { .answer = mode_grant },
    [MODE_REVOKE] = { .answer = mode_grant },
    [MODE_RELOAD] = { .answer = mode_reload },
    [MODE_WATCH] = { .answer = mode_watch },
    [MODE_SERVE_EGRESS] = { .answer = mode_serve_egress },
    [MODE_HELP] = { .answer = mode_help },
    [MODE_VERSION] = { .answer = mode_version },
};

static void answer_no(const char *reason, int status)
{
    (void)reason, (void)status;
    log_drain();
    _exit(EXIT_NO);
}

int invocation_run(const struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    enum run_kind kind = actions[invocation->mode].kind;

    if (actions[invocation->mode].run) {
        struct run *run = run_new(kind ? kind : run_kind_of(settings), settings);

        run_prepare(run);
        if (invocation->fault)
            refuse(invocation->fix, "%s", invocation->fault);
        return actions[invocation->mode].run(run, invocation);
    }
    log_inherit(settings->quiet);
    refuse_then(answer_no);
    if (invocation->fault) {
        log_error(invocation->fix, "%s", invocation->fault);
        return EXIT_USAGE;
    }
    return actions[invocation->mode].answer(invocation);
}
