#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "init/confine/boundary_json.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/supervisor/setup.h"
#include "policy/decide.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"

#define ROOTS_MAX (16 * FILE_SIZE_MAX)
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END   "-----END CERTIFICATE-----"

static bool is_current(const char *path, const struct text *contents, gid_t group)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_TEXT struct text old = { 0 };
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && status.st_mode == (S_IFREG | 0640) &&
           status.st_uid == geteuid() && status.st_gid == group &&
           fd_read_all(fd, contents->length, &old) == 0 &&
           streq(text_string(&old), text_string(contents));
}

/* Nobody reads these before the apps start, so they need not be replaced atomically. */
static int publish(const struct plan *plan, const char *path, const struct text *contents,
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
void setup_policy_copy(const struct plan *plan, struct app *app)
{
    AUTO_TEXT struct text contents = { 0 };

    if (app->policy_path || !app->manifest_path || !plan->state_folder)
        return;
    AUTO_FREE char *path = xformat("%s/%s.policy.json", plan->state_folder, app->name);
    policy_format(&contents, app->boundary.policy);
    if (publish(plan, path, &contents, app->boundary.identity.gid) == 0)
        env_set(&app->env, "BERTH_CAPABILITY_POLICY", "%s", path);
}

void setup_snapshot(const struct plan *plan, struct app *app)
{
    AUTO_TEXT struct text contents = { 0 };

    env_unset(&app->env, "AGENT_INIT_BOUNDARY");
    if (!plan->state_folder)
        return;
    AUTO_FREE char *path = xformat("%s/.%s.boundary.json", plan->state_folder, app->name);
    codec_write(&(struct json){ .out = &contents }, NULL, boundary_coder, &app->boundary);
    if (publish(plan, path, &contents, app->boundary.identity.gid) < 0)
        return; /* Only --describe inside the sandbox needs it. */
    env_set(&app->env, "AGENT_INIT_BOUNDARY", "%s", path);
    if (boundary_limits_reads(&app->boundary))
        boundary_grant(&app->boundary, path, ACCESS_READ, "this description");
}

/* Certificates only: the file may hold a private key too. */
static void copy_certificates(struct text *out, const char *path)
{
    AUTO_TEXT struct text file = { 0 };
    int r = path ? file_read(path, ROOTS_MAX, &file) : 0;

    if (r < 0)
        log_warning("check SSL_CERT_FILE and NODE_EXTRA_CA_CERTS", "cannot read %s: %s", path,
                    strerror(-r));
    for (const char *at = text_string(&file), *end;
         (at = strstr(at, PEM_BEGIN)) && (end = strstr(at, PEM_END)); at = end)
        text_printf(out, "%.*s%s\n", (int)(end - at), at, PEM_END);
}

static char *publish_certificates(const struct plan *plan, const char *folder, const char *name,
                                  const char *others)
{
    AUTO_TEXT struct text contents = { 0 };
    char *path = path_join(folder ? folder : "/tmp", name);

    text_puts(&contents, plan->egress.ca_certificate);
    copy_certificates(&contents, others);
    int r = folder ? publish(plan, path, &contents, plan->shared_gid) : -EROFS;
    if (r < 0)
        refuse("mount a tmpfs on /tmp, or free some space", "cannot write %s: %s", path,
               strerror(-r));
    return path;
}

static const char *authority_folder(const struct plan *plan)
{
    const char *given = env_get(&plan->env, "BERTH_GITHUB_API_BROKER_CERT_DIR");
    const char *folder = given && given[0] == '/' ? given : GITHUB_CA_DIR;
    gid_t group = plan->privileged ? plan->shared_gid : getegid();

    for (size_t i = 0; i < plan->app_count && plan->kind == RUN_BOOT; i++)
        if (policy_guards_github(plan->apps[i].boundary.policy) &&
            claim_folder(folder, geteuid(), group, 0750) == 0)
            return folder;
    return plan->state_folder;
}

void setup_certificates(struct plan *plan)
{
    static const char *const variables[] = {
        "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",
        "PIP_CERT",      "AWS_CA_BUNDLE",      "CARGO_HTTP_CAINFO",
    };

    if (!plan->egress.ca_certificate)
        return;
    AUTO_FREE char *bundle =
        publish_certificates(plan, plan->state_folder, "ca-bundle.crt", plan->egress.roots_path);
    AUTO_FREE char *extra = publish_certificates(plan, authority_folder(plan), "ca.crt",
                                                 env_get(&plan->env, "NODE_EXTRA_CA_CERTS"));
    EACH_APP (app, plan) {
        if (!policy_inspects(app->boundary.policy))
            continue;
        for (size_t i = 0; i < COUNT_OF(variables); i++)
            env_set(&app->env, variables[i], "%s", bundle);
        env_set(&app->env, "NODE_EXTRA_CA_CERTS", "%s", extra);
    }
}
