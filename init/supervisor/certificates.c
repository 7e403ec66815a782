#include "init/supervisor/certificates.h"

#include <errno.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/supervisor/files.h"
#include "init/supervisor/folders.h"
#include "policy/decide.h"
#include "policy/util/file.h"

#define ROOTS_MAX (16 * FILE_SIZE_MAX)
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END   "-----END CERTIFICATE-----"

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

    text_puts(&contents, plan->ca_certificate);
    copy_certificates(&contents, others);
    int r = folder ? files_publish(plan, path, &contents, plan->shared_gid) : -EROFS;
    if (r < 0)
        refuse("mount a tmpfs on /tmp, or free some space", "cannot write %s: %s", path,
               strerror(-r));
    return path;
}

static const char *authority_folder(const struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;
    const char *given = plan->berth.github_ca_folder;
    const char *folder = given && given[0] == '/' ? given : GITHUB_CA_DIR;
    gid_t group = plan->privileged ? plan->shared_gid : getegid();

    if (plan->kind == RUN_BOOT && plan_guards_github(plan) &&
        claim_folder(folder, geteuid(), group, 0750) == 0)
        return folder;
    return runtime->state_folder;
}

void certificates_publish(struct runtime *runtime)
{
    static const char *const variables[] = {
        "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",
        "PIP_CERT",      "AWS_CA_BUNDLE",      "CARGO_HTTP_CAINFO",
    };

    const struct plan *plan = runtime->plan;

    if (!plan->ca_certificate)
        return;
    AUTO_FREE char *bundle =
        publish_certificates(plan, runtime->state_folder, "ca-bundle.crt", plan->egress.roots_path);
    AUTO_FREE char *extra = publish_certificates(plan, authority_folder(runtime), "ca.crt",
                                                 env_get(&plan->env, "NODE_EXTRA_CA_CERTS"));
    EACH_INSTANCE (instance, runtime) {
        if (!policy_inspects(instance->boundary.policy))
            continue;
        for (size_t i = 0; i < COUNT_OF(variables); i++)
            env_set(&instance->env, variables[i], "%s", bundle);
        env_set(&instance->env, "NODE_EXTRA_CA_CERTS", "%s", extra);
    }
}
