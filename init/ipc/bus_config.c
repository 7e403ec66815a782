#include "init/ipc/bus_config.h"

static void code_sdk(struct codec *codec, void *value)
{
    enum sdk_runtime *sdk = value;

    CODEC_NUMBER(codec, "runtime", *sdk, 0, UINT8_MAX);
}

void bus_config_coder(struct codec *codec, void *value)
{
    struct bus_config *config = value;

    helper_config_coder(codec, &config->common);
    CODEC_FD(codec, "listener", config->listener);
    CODEC_LIST(codec, "sdks", config->sdks, config->sdk_count, code_sdk);
    codec_require(codec, "sdks", config->sdk_count == config->common.app_count);
}
