#include "init/confine/boundary_json.h"

#include "policy/policy_json.h"

#define BOUNDARY_VERSION 2

static void code_grant(struct codec *codec, void *value)
{
    struct grant *grant = value;

    codec_string(codec, "path", &grant->path);
    codec_string(codec, "real", &grant->real);
    CODEC_NUMBER(codec, "access", grant->access, 0, UINT8_MAX);
    codec_optional(codec, "reason", &grant->reason);
    codec_bool(codec, "wasAbsent", &grant->was_absent);
}

static void code_hidden(struct codec *codec, void *value)
{
    struct hidden *hidden = value;

    codec_string(codec, "path", &hidden->path);
    CODEC_NUMBER(codec, "how", hidden->how, 0, HIDING_COUNT - 1);
    codec_optional(codec, "witness", &hidden->witness);
}

void boundary_coder(struct codec *codec, void *value)
{
    struct boundary *boundary = value;

    int version = codec_version(codec, BOUNDARY_VERSION);
    codec_policy(codec, "policy", &boundary->policy);
    CODEC_NUMBER(codec, "containment", boundary->containment, 0, CONTAINMENT_COUNT - 1);
    codec_map(codec, "identity", identity_coder, &boundary->identity);
    CODEC_NUMBER(codec, "abi", boundary->abi, 0, INT32_MAX);
    codec_string(codec, "folder", &boundary->folder);
    CODEC_LIST(codec, "grants", boundary->grants, boundary->grant_count, code_grant);
    CODEC_LIST(codec, "hidden", boundary->hidden, boundary->hidden_count, code_hidden);
    if (version > 1)
        codec_map(codec, "protection", protection_coder, &boundary->protection);
    CODEC_NUMBER(codec, "network", boundary->network, 0, NETWORK_CLASS_COUNT - 1);
    codec_ports(codec, "connect", &boundary->connect_ports);
    codec_ports(codec, "bind", &boundary->bind_ports);
    codec_bool(codec, "guarded", &boundary->guarded);
    CODEC_NUMBER(codec, "fenceTtl", boundary->fence.ttl, 0, UINT8_MAX);
    codec_bool(codec, "ownListeners", &boundary->fence.own_listeners);
    codec_optional(codec, "guardFault", (char **)&boundary->guard_fault);
    if (version > 1) {
        codec_map(codec, "limits", limits_coder, &boundary->limits);
        codec_bool(codec, "direct", &boundary->direct);
        codec_optional(codec, "directFault", (char **)&boundary->direct_fault);
        CODEC_NUMBER(codec, "brokerPort", boundary->broker_port, 0, UINT16_MAX);
        codec_bool(codec, "brokerIsRemote", &boundary->broker_is_remote);
        codec_bool(codec, "hasUpstream", &boundary->has_upstream);
        codec_optional(codec, "dnsSocket", &boundary->dns_socket);
        codec_optional(codec, "dnsToken", &boundary->dns_token);
        codec_require(codec, "dnsToken", !boundary->dns_socket || boundary->dns_token);
    }

    for (size_t i = 0; codec->action == CODEC_READ && !codec->fault && i < boundary->grant_count;
         i++)
        if (boundary->grants[i].access == ACCESS_WRITE)
            strings_add(&boundary->writable, boundary->grants[i].real);
    if (codec->action == CODEC_FREE)
        strings_free(&boundary->writable);
}
