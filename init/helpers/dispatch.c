#include "init/helpers/dispatch.h"

#include "init/helpers/broker.h"
#include "init/helpers/bus.h"
#include "init/helpers/file_guard.h"
#include "init/helpers/relay.h"
#include "init/helpers/tracer.h"
#include "init/ipc/file_guard_config.h"
#include "init/log/refuse.h"
#include "init/os/relocate.h"

void helper_main(const char *name)
{
    static const struct helper_ops *const helpers[] = { &bus_helper, &broker_helper,
                                                        &relay_helper };

    if (streq(name, helper_types[HELPER_BROKER].name))
        must_succeed(relocate_openssl(), "load OpenSSL");
    if (streq(name, TRACER_NAME))
        tracer_run();
    if (streq(name, FILE_GUARD_NAME))
        file_guard_run();
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        if (streq(name, helper_types[helpers[i]->id].name))
            helper_run(helpers[i]);
    refuse("leave this flag to agent-init itself", "there is no service named %s", name);
}
