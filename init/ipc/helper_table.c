#include "init/ipc/helper_table.h"

#include <ev.h> /* before sys/auxv.h, which defines EV_NONE */
#include <sys/auxv.h>
#include <unistd.h>

#include "init/ipc/channel.h"
#include "init/log/log.h"
#include "policy/paths.h"

const struct helper_type helper_types[HELPER_COUNT] = {
    [HELPER_BUS] = { BUS_NAME, 9001, FILTER_BUS },
    [HELPER_BROKER] = { BROKER_NAME, 9002, FILTER_BROKER },
    [HELPER_RELAY] = { RELAY_NAME, 9003, FILTER_RELAY },
};

void helper_exec(const char *name, int config, int channel, char *const *env)
{
    char *arguments[] = { INIT_NAME, HELPER_FLAG, (char *)name, NULL };

    if (dup2(config, HELPER_CONFIG) < 0 || dup2(channel, HELPER_CHANNEL) < 0 ||
        dup2(log_fd(), STDERR_FILENO) < 0)
        return;
    execve("/proc/self/exe", arguments, env);
    execve((const char *)getauxval(AT_EXECFN), arguments, env); /* NOLINT(*-int-to-ptr) */
}
