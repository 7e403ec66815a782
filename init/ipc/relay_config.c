#include "init/ipc/relay_config.h"

static void code_route(struct codec *codec, void *value)
{
    struct relay_route *route = value;

    CODEC_FD(codec, "listener", route->listener);
    codec_optional(codec, "remote", &route->remote);
    CODEC_NUMBER(codec, "port", route->port, 0, UINT16_MAX);
    CODEC_NUMBER(codec, "fenceTtl", route->fence_ttl, 0, UINT8_MAX);
}

void relay_config_coder(struct codec *codec, void *value)
{
    struct relay_config *config = value;

    helper_config_coder(codec, &config->common);
    CODEC_LIST(codec, "routes", config->routes, config->route_count, code_route);
    codec_map(codec, "dns", code_route, &config->dns);
    codec_optional(codec, "dnsToken", &config->dns_token);
    codec_require(codec, "dnsToken", config->dns.remote || !config->dns_token);
}
