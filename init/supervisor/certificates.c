#include "init/supervisor/certificates.h"

#include <errno.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/relocate.h"
#include "init/plan/egress.h"
#include "init/supervisor/files.h"
#include "init/supervisor/folders.h"
#include "policy/decide.h"
#include "policy/net/keystore.h"
#include "policy/util/file.h"

#define ROOTS_MAX   (16 * FILE_SIZE_MAX)
#define PEM_BEGIN   "-----BEGIN CERTIFICATE-----"
#define PEM_END     "-----END CERTIFICATE-----"
#define JAVA_OPTION "-Djavax.net.ssl.trustStore="

/* What stands between each pair of markers, and so never a private key. */
static void find_certificates(struct strings *out, const char *pem)
{
    for (const char *end; (pem = strstr(pem, PEM_BEGIN)); pem = end) {
        pem += strlen(PEM_BEGIN);
        end = pem + strcspn(pem, "-");
        if (starts_with(end, PEM_END))
            strings_adopt(out, xstrndup(pem, (size_t)(end - pem)));
    }
}

static void read_certificates(struct strings *out, const char *path)
{
    AUTO_TEXT struct text file = { 0 };
    int r = path ? file_read(path, ROOTS_MAX, &file) : 0;

    if (r < 0)
        log_warning("check SSL_CERT_FILE and NODE_EXTRA_CA_CERTS", "cannot read %s: %s", path,
                    strerror(-r));
    find_certificates(out, text_string(&file));
}

/* Returns the file's path, for the caller to free. */
static char *publish(struct runtime *runtime, const char *folder, const char *name,
                     const struct text *contents)
{
    char *path = path_join(folder ? folder : "/tmp", name);
    int r =
        folder ? files_publish(runtime->plan, path, contents, runtime->plan->shared_gid) : -EROFS;

    if (r < 0)
        refuse("mount a tmpfs on /tmp, or free some space", "cannot write %s: %s", path,
               strerror(-r));
    EACH_INSTANCE (instance, runtime)
        if (boundary_limits_reads(&instance->boundary) &&
            policy_inspects(instance->boundary.policy))
            boundary_grant(&instance->boundary, path, ACCESS_READ, "the broker's CA");
    return path;
}

static char *publish_pem(struct runtime *runtime, const char *folder, const char *name,
                         const struct strings *certificates)
{
    AUTO_TEXT struct text pem = { 0 };

    for (size_t i = 0; i < certificates->count; i++)
        text_printf(&pem, PEM_BEGIN "%s" PEM_END "\n", certificates->items[i]);
    return publish(runtime, folder, name, &pem);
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

static void set_variable(struct runtime *runtime, const char *name, const char *value)
{
    EACH_INSTANCE (instance, runtime)
        if (policy_inspects(instance->boundary.policy))
            env_set(&instance->env, name, "%s", value);
}

/* For a program that takes its roots only from a file of settings, which `variable` names. */
static void publish_settings(struct runtime *runtime, const char *variable, const char *name,
                             const struct text *settings)
{
    AUTO_FREE char *path = publish(runtime, runtime->state_folder, name, settings);

    EACH_INSTANCE (instance, runtime)
        if (policy_inspects(instance->boundary.policy) && !env_get(&instance->env, variable))
            env_set(&instance->env, variable, "%s", path);
}

static void tell_wget_and_apt(struct runtime *runtime, const char *bundle)
{
    AUTO_TEXT struct text wget = { 0 }, apt = { 0 };

    text_printf(&wget, "ca_certificate = %s\n", bundle);
    publish_settings(runtime, "SYSTEM_WGETRC", "wgetrc", &wget);
    text_printf(&apt, "Acquire::https::CaInfo \"%s\";\n", bundle);
    publish_settings(runtime, "APT_CONFIG", "apt.conf", &apt);
}

static void tell_java(struct runtime *runtime, const struct strings *certificates)
{
    AUTO_TEXT struct text keystore = { 0 };

    must_succeed(relocate_openssl(), "load OpenSSL");
    keystore_write(&keystore, certificates);
    AUTO_FREE char *path = publish(runtime, runtime->state_folder, "ca-bundle.jks", &keystore);
    const char *quote = strpbrk(path, " '") ? "\"" : "";
    EACH_INSTANCE (instance, runtime) {
        const char *given = env_get(&instance->env, "JAVA_TOOL_OPTIONS");

        if (policy_inspects(instance->boundary.policy) && !(given && strstr(given, JAVA_OPTION)))
            env_set(&instance->env, "JAVA_TOOL_OPTIONS", "%s%s" JAVA_OPTION "%s%s%s",
                    given ? given : "", given ? " " : "", quote, path, quote);
    }
}

/* Node adds these to roots of its own. */
static void tell_node(struct runtime *runtime)
{
    AUTO_STRINGS struct strings certificates = { 0 };

    find_certificates(&certificates, runtime->plan->ca_certificate);
    read_certificates(&certificates, env_get(&runtime->plan->env, "NODE_EXTRA_CA_CERTS"));
    AUTO_FREE char *path = publish_pem(runtime, authority_folder(runtime), "ca.crt", &certificates);
    set_variable(runtime, "NODE_EXTRA_CA_CERTS", path);
}

void certificates_publish(struct runtime *runtime)
{
    static const char *const variables[] = {
        "SSL_CERT_FILE",     "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",
        "PIP_CERT",          "AWS_CA_BUNDLE",
        "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    };
    const struct plan *plan = runtime->plan;
    AUTO_STRINGS struct strings certificates = { 0 };

    if (!plan->ca_certificate)
        return;

    /* The bundle takes the place of a client's own roots, for uninspected hosts too. */
    const char *given = plan->egress.roots_path, *system = system_roots_path();
    find_certificates(&certificates, plan->ca_certificate);
    read_certificates(&certificates, given);
    if (system && !(given && streq(given, system)))
        read_certificates(&certificates, system);

    AUTO_FREE char *bundle =
        publish_pem(runtime, runtime->state_folder, "ca-bundle.crt", &certificates);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        set_variable(runtime, variables[i], bundle);
    tell_wget_and_apt(runtime, bundle);
    tell_java(runtime, &certificates);
    tell_node(runtime);
}
