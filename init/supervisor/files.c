#include "init/supervisor/files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "init/confine/boundary_json.h"
#include "init/os/env.h"
#include "init/os/linkless.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"

#define PADDING_MAX 65536

static bool is_current(const char *path, const struct text *contents, gid_t group)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_TEXT struct text old = { 0 };
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && status.st_mode == (S_IFREG | 0640) &&
           status.st_uid == geteuid() && status.st_gid == group &&
           fd_read_all(fd, contents->length, &old) == 0 && old.length == contents->length &&
           memcmp(text_string(&old), text_string(contents), old.length) == 0;
}

/* Nobody reads these before the apps start, so they need not be replaced atomically. */
int files_publish(const struct plan *plan, const char *path, const struct text *contents,
                  gid_t group)
{
    group = plan->privileged ? group : getegid();
    if (is_current(path, contents, group))
        return 0;
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || fchown(fd, (uid_t)-1, group) < 0 || fchmod(fd, 0640) < 0)
        return -errno;
    return fd_write_all(fd, contents->data, contents->length);
}

/* Berth's SDKs and mesh daemon read the policy file, which a boot from a manifest does not have. */
void files_publish_policies(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime) {
        const struct app *app = instance->app;
        AUTO_TEXT struct text contents = { 0 };

        if (app->policy_path || !app->manifest_path || !runtime->state_folder)
            continue;
        AUTO_FREE char *path = xformat("%s/%s.policy.json", runtime->state_folder, app->name);
        policy_format(&contents, app->boundary.policy);
        if (files_publish(runtime->plan, path, &contents, app->boundary.identity.gid) == 0)
            env_set(&instance->env, "BERTH_CAPABILITY_POLICY", "%s", path);
    }
}

void files_publish_boundaries(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime) {
        struct boundary *boundary = &instance->boundary;
        AUTO_TEXT struct text contents = { 0 };

        env_unset(&instance->env, BOUNDARY_VARIABLE);
        if (!runtime->state_folder)
            continue;
        AUTO_FREE char *path =
            xformat("%s/.%s.boundary.json", runtime->state_folder, instance->app->name);
        codec_write(&(struct json){ .out = &contents }, NULL, boundary_coder, boundary);
        if (files_publish(runtime->plan, path, &contents, boundary->identity.gid) < 0)
            continue; /* Only --describe inside the sandbox needs it. */
        env_set(&instance->env, BOUNDARY_VARIABLE, "%s", path);
        if (boundary_limits_reads(boundary))
            boundary_grant(boundary, path, ACCESS_READ, "this description");
    }
}

void files_update_boundary(const struct instance *instance)
{
    const char *path = env_get(&instance->env, BOUNDARY_VARIABLE);
    AUTO_CLOSE int fd = path ? linkless_open(path, O_WRONLY | O_NONBLOCK, 0) : -1;
    AUTO_TEXT struct text contents = { 0 };
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1)
        return;
    codec_write(&(struct json){ .out = &contents }, NULL, boundary_coder, &instance->boundary);

    /* Blanks cover the end of a longer one, so that a single write does it. But an app that shares
     * our uid may have given the file any size. */
    size_t length = smaller((size_t)status.st_size, contents.length + PADDING_MAX);
    while (contents.length < length)
        text_puts(&contents, " ");
    if (ftruncate(fd, (off_t)length) == 0)
        fd_write_all(fd, contents.data, contents.length);
}
