#include "init/ipc/helper_config.h"

#include <unistd.h>

#include "init/log/audit.h"
#include "init/os/memory.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"

static void code_app(struct codec *codec, void *value)
{
    struct helper_app *app = value;

    CODEC_NUMBER(codec, "uid", app->uid, 0, UINT32_MAX);
    CODEC_NUMBER(codec, "fenceTtl", app->fence_ttl, 0, UINT8_MAX);
    codec_policy(codec, "policy", &app->policy);
    codec_bool(codec, "hasBroker", &app->has_broker);
}

void helper_config_coder(struct codec *codec, void *value)
{
    struct helper_config *config = value;

    codec_version(codec, CONFIG_VERSION);
    codec_string(codec, "bootId", &config->boot_id);
    codec_bool(codec, "quiet", &config->quiet);
    codec_bool(codec, "auditOnStderr", &config->audit_on_stderr);
    codec_bool(codec, "auditKeepsAll", &config->audit_keeps_all);
    CODEC_NUMBER(codec, "logFormat", config->log_format, 0, UINT8_MAX);
    CODEC_FD(codec, "auditFile", config->audit_file);
    CODEC_FD(codec, "counters", config->counters);
    CODEC_NUMBER(codec, "abi", config->abi, 0, INT32_MAX);
    codec_map(codec, "identity", identity_coder, &config->identity);
    CODEC_LIST(codec, "apps", config->apps, config->app_count, code_app);
}

void helper_config_take_log(struct helper_config *config, bool quiet)
{
    config->boot_id = (char *)audit_boot_id();
    config->quiet = quiet;
    config->log_format = log_format();
    config->audit_on_stderr = audit_is_on_stderr();
    config->audit_keeps_all = audit_keeps_all();
    config->audit_file = audit_file();
}

void helper_config_open_log(const struct helper_config *config)
{
    log_inherit(config->quiet);
    log_set_format(config->log_format);
    audit_keep_all(config->audit_keeps_all);
    audit_open(config->boot_id, config->audit_file, config->audit_on_stderr);
}

int helper_find_app(const struct helper_config *config, uid_t uid)
{
    for (size_t i = 0; i < config->app_count; i++)
        if (config->apps[i].uid == uid)
            return (int)i;
    return -1;
}

int config_write(coder *fields, const void *config)
{
    CLEANUP(text_wipe) struct text text = { 0 };

    codec_write(&(struct json){ .out = &text }, NULL, fields, config);
    return memory_file("configuration", text.data, text.length);
}

static void wipe_node(struct node *node)
{
    if (node->text)
        explicit_bzero(node->text, strlen(node->text));
    for (size_t i = 0; i < node->count; i++)
        wipe_node(node->items[i]);
}

const char *config_read(int file, coder *fields, void *config)
{
    CLEANUP(text_wipe) struct text text = { 0 };
    AUTO_DIAGS struct diags ignored = { 0 };
    bool was_read = lseek(file, 0, SEEK_SET) == 0 && fd_read_all(file, SIZE_MAX, &text) == 0;
    AUTO_NODE struct node *root = was_read ? node_parse_json(&text, &ignored) : NULL;
    const char *fault = codec_read(root, fields, config);

    if (root)
        wipe_node(root);
    return fault;
}
