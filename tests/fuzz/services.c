/* Services files: one without errors has all that starting its daemons relies on. */
#include "policy/daemons.h"
#include "policy/util/file.h"
#include "tests/fuzz/fuzz.h"

void fuzz_services(const uint8_t *data, size_t size)
{
    AUTO_STRINGS struct strings names = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_TEXT struct text source = { 0 };
    struct daemons daemons = { 0 };

    if (as_source(&source, data, size, &diags))
        daemons_parse(&source, &daemons, &diags);
    check_diags(&diags);
    for (size_t i = 0; i < daemons.count && diags.errors == 0; i++) {
        const struct daemon *daemon = &daemons.items[i];

        HOLDS(daemon->name && !strings_has(&names, daemon->name));
        HOLDS(daemon->command.count > 0 && !daemon->command.items[daemon->command.count]);
        for (size_t j = 0; j < daemon->unless.count; j++)
            HOLDS(strchr(daemon->unless.items[j], '='));
        HOLDS(daemon->readiness == READY_AT_ONCE || !path_fault(daemon->ready_path));
        HOLDS(daemon->ready_timeout > 0 && daemon->restart <= RESTART_NEVER);
        strings_add(&names, daemon->name);
    }
    daemons_free(&daemons);
}
