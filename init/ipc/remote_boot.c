#include "init/ipc/remote_boot.h"

#define REMOTE_BOOT_VERSION 1

static void code_stand_ins(struct codec *codec, void *value)
{
    struct remote_boot *boot = value;
    const struct sandbox *sandbox = &boot->policy->sandbox;

    for (size_t i = 0; i < sandbox->credential_count; i++) {
        if (codec->action == CODEC_READ)
            strings_adopt(&boot->stand_ins, NULL);
        codec_string(codec, sandbox->credentials[i].name, &boot->stand_ins.items[i]);
    }
}

void remote_boot_coder(struct codec *codec, void *value)
{
    struct remote_boot *boot = value;

    codec_version(codec, REMOTE_BOOT_VERSION);
    codec_policy(codec, "policy", &boot->policy);
    codec_optional(codec, "ca", &boot->ca_certificate);
    if (codec->action == CODEC_FREE)
        strings_free(&boot->stand_ins);
    else
        codec_map(codec, "standIns", code_stand_ins, boot);
}

void remote_state_coder(struct codec *codec, void *value)
{
    struct remote_state *state = value;

    codec_version(codec, REMOTE_BOOT_VERSION);
    codec_policy(codec, "policy", &state->policy);
    codec_bool(codec, "hasUpstream", &state->has_upstream);
}
