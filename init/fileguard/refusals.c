#include "init/fileguard/refusals.h"

#include <errno.h>

#include "init/log/audit.h"
#include "init/log/log.h"

#define SAID_MAX 200

static bool admit_line(struct refusals *refusals, const char *action, const char *path)
{
    AUTO_FREE char *entry = xformat("%s %s", action, path);

    if (refusals->said.count > SAID_MAX || strings_has(&refusals->said, entry))
        return false;
    strings_add(&refusals->said, entry);
    if (refusals->said.count > SAID_MAX)
        log_warning(NULL, "further attempts on protected paths are refused without a line here");
    return refusals->said.count <= SAID_MAX;
}

void refusals_log(struct refusals *refusals, const char *action, const char *path,
                  const struct path_rule *rule)
{
    struct event event;

    if (!admit_line(refusals, action, path))
        return;
    if (log_format() == LOG_BERTH) /* The other formats print the event. */
        log_warning(NULL, "refused to %s %s: %s is %s (%s)", action, path,
                    streq(path, rule->path) ? "it" : rule->path,
                    rule->hides ? "hidden" : "read-only", rule->origin);
    struct json *json = audit_begin(&event, "path_denied", refusals->app);
    json_string(json, "action", action);
    json_string(json, "path", path);
    json_string(json, "protectedPath", rule->path);
    json_string(json, "rule", rule->origin);
    audit_end(&event);
}

void refusals_log_program(struct refusals *refusals, const char *path, int error)
{
    if (admit_line(refusals, "run", path))
        log_warning("put it in a subfolder that exists when the run starts",
                    "cannot run the new program %s beside a hidden file: %s", path,
                    error == EMFILE ? "too many others are running" : strerror(error));
}
