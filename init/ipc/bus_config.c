#include "init/ipc/bus_config.h"

void bus_config_coder(struct codec *codec, void *value)
{
    struct bus_config *config = value;

    helper_config_coder(codec, &config->common);
    CODEC_FD(codec, "listener", config->listener);
}
