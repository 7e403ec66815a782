#include "init/ipc/tracer_config.h"

void tracer_config_coder(struct codec *codec, void *value)
{
    struct tracer_config *config = value;

    codec_version(codec, CONFIG_VERSION);
    CODEC_NUMBER(codec, "pid", config->pid, 1, INT32_MAX);
    codec_string(codec, "boundary", &config->boundary);
    CODEC_FD(codec, "usageFile", config->usage_file);
}
