#include "init/ipc/control.h"

#include <sys/stat.h>

char *control_socket_name(bool serves_egress)
{
    struct stat mounts = { 0 }, root = { 0 };

    stat("/proc/self/ns/mnt", &mounts);
    stat("/", &root);
    return xformat("@agent-init/%llx-%llx-%llx%s", (unsigned long long)mounts.st_ino,
                   (unsigned long long)root.st_dev, (unsigned long long)root.st_ino,
                   serves_egress ? "/egress" : "");
}

bool control_verb_needs_no_app(enum control_verb verb)
{
    return verb == CONTROL_STATUS || verb == CONTROL_GRANT || verb == CONTROL_REVOKE ||
           verb == CONTROL_RELOAD || verb == CONTROL_WATCH || verb == CONTROL_METRICS ||
           verb == CONTROL_POLICY;
}

bool control_request_valid(const struct control_request *request, size_t length)
{
    return length == sizeof(*request) && request->verb < CONTROL_VERB_COUNT &&
           memchr(request->app, '\0', sizeof(request->app));
}
