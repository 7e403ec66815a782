#include "policy/capability.h"

#include <stdlib.h>

void capability_free(struct capability *capability)
{
    free(capability->text);
    free(capability->right.path);
    free(capability->right.host.glob);
}

const struct right *capability_right(const struct capability *capability, enum mechanism mechanism)
{
    if (capability->right.mechanism == mechanism && !capability->void_scope)
        return &capability->right;
    for (const struct right *right = capability->kind->fixed; right && right->mechanism; right++)
        if (right->mechanism == mechanism)
            return right;
    return NULL;
}

bool capability_matches(const struct capability *capability, const char *request)
{
    size_t prefix = (size_t)(capability->scope - capability->text);

    return strncmp(capability->text, request, prefix) == 0 &&
           glob_match(capability->scope, request + prefix);
}

char *capability_for_host(const struct host *host)
{
    struct text capability = { 0 };

    text_puts(&capability, "network:host:");
    host_format_scope(&capability, host);
    return text_take(&capability);
}

char *capability_for_address(const struct address *address)
{
    char spelled[INET6_ADDRSTRLEN];

    address_format(address, spelled);
    return xformat("network:private:%s/%d", spelled, address_is_ipv4(address) ? 32 : 128);
}

const char *capability_source(const struct capability *capability, const char *file)
{
    return capability->is_live ? "--grant" : capability->from_operator ? "--allow" : file;
}

bool capability_can_change(const struct capability *capability)
{
    enum mechanism mechanism = capability->right.mechanism;

    return !capability->kind->fixed &&
           (mechanism == MECHANISM_HOST || mechanism == MECHANISM_RANGE ||
            mechanism == MECHANISM_GITHUB);
}
