#include "init/ipc/broker_config.h"

#include "policy/policy_json.h"

static void code_credentials(struct codec *codec, void *value)
{
    struct app_credentials *credentials = value;

    codec_strings(codec, "values", &credentials->values);
    codec_strings(codec, "standIns", &credentials->stand_ins);
    codec_require(codec, "standIns", credentials->stand_ins.count == credentials->values.count);
    codec_strings(codec, "previous", &credentials->previous);
    codec_require(codec, "previous", credentials->previous.count <= credentials->values.count);
}

static void code_direct(struct codec *codec, void *value)
{
    struct direct_config *direct = value;

    codec_bool(codec, "isOn", &direct->is_on);
    CODEC_FD(codec, "poolFile", direct->pool_file);
    codec_optional(codec, "poolRange", &direct->pool_range);
    CODEC_FD(codec, "dnsListener", direct->dns_listener);
    codec_strings(codec, "tokens", &direct->tokens);
}

void broker_config_coder(struct codec *codec, void *value)
{
    struct broker_config *config = value;

    helper_config_coder(codec, &config->common);
    CODEC_FD(codec, "listener", config->listener);
    CODEC_FD(codec, "githubListener", config->github_listener);
    CODEC_LIST(codec, "credentials", config->credentials, config->credentials_count,
               code_credentials);
    codec_require(codec, "credentials", config->credentials_count == config->common.app_count);
    codec_optional(codec, "upstream", &config->egress.upstream);
    codec_optional(codec, "bypass", &config->egress.bypass);
    codec_optional(codec, "github", &config->egress.github);
    codec_optional(codec, "roots", &config->egress.roots_path);
    codec_optional(codec, "githubRoots", &config->egress.github_roots_path);
    codec_optional(codec, "caKey", &config->ca_key);
    codec_optional(codec, "caCertificate", &config->ca_certificate);
    codec_bool(codec, "servesContainers", &config->serves_containers);
    if (config->serves_containers)
        codec_policy(codec, "servedPolicy", &config->served_policy);
    codec_bool(codec, "notesDecisions", &config->notes_decisions);
    codec_bool(codec, "identifiesCallers", &config->identifies_callers);
    codec_bool(codec, "canAsk", &config->can_ask);
    codec_bool(codec, "notesDenied", &config->notes_denied);
    codec_bool(codec, "notesUsed", &config->notes_used);
    codec_bool(codec, "tracesDenials", &config->traces_denials);
    codec_map(codec, "direct", code_direct, &config->direct);
    codec_require(codec, "direct", config->direct.tokens.count <= config->common.app_count);
}
