/* From a parsed command line to its mode, and what a refusal means there. */
#include "init/cli/modes.h"

#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/supervisor/run.h"

static void answer_no(const char *reason, int status)
{
    (void)reason, (void)status;
    log_drain();
    _exit(EXIT_NO);
}

int invocation_run(const struct invocation *invocation)
{
    bool runs_command = invocation->mode <= MODE_LEARN;

    if (runs_command) {
        run_prepare(&invocation->settings, invocation->mode == MODE_EXEC);
    } else {
        log_inherit(invocation->settings.quiet);
        refuse_then(answer_no);
    }
    if (invocation->fault && runs_command)
        refuse(invocation->fix, "%s", invocation->fault);
    if (invocation->fault) {
        log_error(invocation->fix, "%s", invocation->fault);
        return EXIT_USAGE;
    }
    return modes[invocation->mode].run(invocation);
}

int mode_boot(const struct invocation *invocation)
{
    return run_boot(&invocation->settings);
}

int mode_containment(const struct invocation *invocation)
{
    if (invocation->settings.containment == CONTAIN_NOTHING)
        log_warning(NULL, "danger-full-access: this command is not confined at all");
    return run_report(run_contained(RUN_CONTAINED, &invocation->settings), NULL);
}

int mode_serve_egress(const struct invocation *invocation)
{
    run_prepare(&invocation->settings, false);
    return run_serve_egress(&invocation->settings, invocation->operands.items[0]);
}
