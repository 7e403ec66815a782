#include "init/supervisor/tracing.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/confine/boundary_json.h"
#include "init/ipc/helper_table.h"
#include "init/ipc/tracer_config.h"
#include "init/log/refuse.h"
#include "init/os/memory.h"
#include "policy/util/file.h"

static int usage_file = -1;

bool tracing_await(int socket, pid_t init)
{
    char go;

    prctl(PR_SET_PTRACER, init, 0, 0, 0); /* Under Yama, lets init's children attach. */
    return send(socket, "", 1, MSG_NOSIGNAL) == 1 && read(socket, &go, 1) == 1;
}

void tracing_start(pid_t pid, int socket, const struct boundary *boundary, bool learns)
{
    AUTO_TEXT struct text described = { 0 };

    if (learns)
        usage_file = must_succeed(memory_file("usage", "", 0), "make a memory file");
    codec_write(&(struct json){ .out = &described }, NULL, boundary_coder, boundary);
    AUTO_CLOSE int config =
        must_succeed(config_write(tracer_config_coder,
                                  &(struct tracer_config){ pid, described.data, usage_file }),
                     "make a memory file");
    if (must(fork(), "start the tracer") > 0)
        return;
    if (!learns || fcntl(usage_file, F_SETFD, 0) == 0)
        helper_exec(TRACER_NAME, config, socket, environ);
    _exit(EXIT_REFUSED);
}

void tracing_collect(struct strings *out)
{
    AUTO_TEXT struct text all = { 0 };

    must((int)lseek(usage_file, 0, SEEK_SET), "read what the tracer saw");
    must_succeed(fd_read_all(usage_file, SIZE_MAX, &all), "read what the tracer saw");
    for (size_t at = 0; at < all.length; at += strlen(all.data + at) + 1)
        strings_add(out, all.data + at);
}
