#include "init/ipc/remote_boot.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "policy/util/file.h"
#include "policy/util/node_json.h"

#define REMOTE_BOOT_VERSION 1

#define PATIENCE   5
#define ANSWER_MAX (16 * FILE_SIZE_MAX)

int remote_get(int fd, const char *path, struct node **out)
{
    AUTO_FREE char *request = xformat("GET %s HTTP/1.0\r\n\r\n", path);
    struct timeval patience = { .tv_sec = PATIENCE };
    AUTO_DIAGS struct diags ignored = { 0 };
    AUTO_TEXT struct text answer = { 0 };

    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0)
        return -errno;
    int r = fd_write_all(fd, request, strlen(request));
    if (r < 0 || (r = fd_read_all(fd, ANSWER_MAX, &answer)) < 0)
        return r;
    const char *body = strstr(text_string(&answer), "\r\n\r\n");
    text_drop(&answer, body ? (size_t)(body - answer.data) : 0);
    *out = node_parse_json(&answer, &ignored);
    return 0;
}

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
