#include "init/plan/egress.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "init/ipc/remote_boot.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/relocate.h"
#include "init/os/sockets.h"
#include "init/plan/secrets.h"
#include "policy/decide.h"
#include "policy/load.h"
#include "policy/net/certificate.h"
#include "policy/net/upstream.h"
#include "policy/util/file.h"

static const char *either_case(const struct strings *env, const char *upper, const char *lower)
{
    return env_get(env, upper) ? env_get(env, upper) : env_get(env, lower);
}

static void plan_upstream(struct plan *plan)
{
    const char *name = "BERTH_EGRESS_UPSTREAM_PROXY", *url = plan->berth.upstream_proxy;
    struct upstream parsed;

    if (url && starts_with(url, "unix:") && plan->kind == RUN_BOOT && !plan->is_dry) {
        if (plan->app_count > 1)
            refuse("run one app in this container",
                   "a broker outside the container cannot tell several apps apart");
        plan->remote_broker = path_absolute(url + strlen("unix:"));
        return;
    }
    if (!url) {
        const char *bypass = either_case(&plan->env, "NO_PROXY", "no_proxy");

        name = "HTTPS_PROXY";
        url = either_case(&plan->env, name, "https_proxy");
        plan->egress.bypass = url && bypass ? xstrdup(bypass) : NULL;
    }
    if (!url)
        return;
    const char *fault = upstream_parse(&parsed, url);
    if (fault && plan->is_dry) /* The run may be given another. */
        return;
    if (fault) /* The value may hold a password, so it is not shown. */
        refuse("write it as http://[user:password@]host[:port]", "%s %s", name, fault);
    upstream_free(&parsed);

    /* An image may point its clients at the broker, which must not be sent round to itself. */
    bool is_local =
        streq(parsed.host.name, "localhost") || address_is_loopback(&parsed.host.address);
    if (!is_local || parsed.host.port != plan->site.egress_port || plan->kind != RUN_BOOT)
        plan->egress.upstream = xstrdup(url);
}

static void plan_github(struct plan *plan)
{
    const char *name = plan->berth.github_host;
    const char *port = plan->berth.github_port;
    struct text authority = { 0 };
    struct host host;

    if (!name && !port)
        return;
    name = name ? name : GITHUB_HOST;
    if (host_parse_name(&host, name, strlen(name)) || !parse_port(port ? port : "443", &host.port))
        refuse("give a host and a port from 1 to 65535",
               "BERTH_GITHUB_API_UPSTREAM_HOST or BERTH_GITHUB_API_UPSTREAM_PORT is malformed");
    host_format(&authority, &host, 0);
    plan->egress.github = text_take(&authority);
}

const char *system_roots_path(void)
{
    static const char *const usual[] = { "/etc/ssl/certs/ca-certificates.crt",
                                         "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem" };

    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (access(usual[i], F_OK) == 0)
            return usual[i];
    return NULL;
}

static char *find_roots(const struct strings *env)
{
    const char *given = env_get(env, "SSL_CERT_FILE");
    const char *path = given ? given : system_roots_path();

    return path ? path_absolute(path) : NULL;
}

static void make_authority(struct plan *plan)
{
    must_succeed(relocate_openssl(), "load OpenSSL");
    if (!authority_create(&plan->secrets->ca_key, &plan->ca_certificate))
        refuse(NULL, "cannot make the broker's certificate authority");
}

void plan_egress(struct plan *plan)
{
    if (!plan_needs_broker(plan) && plan->kind == RUN_SERVE_EGRESS)
        refuse("add network:host:NAME to its capabilities", "\"%s\" is granted no host",
               plan->apps->name);
    if (!plan_needs_broker(plan))
        return;
    plan_upstream(plan);
    if (plan->is_dry)
        return;
    plan_github(plan);
    plan->egress.roots_path = find_roots(&plan->env);
    plan->egress.github_roots_path = (char *)plan->berth.github_roots;
    for (size_t i = 0; i < plan->app_count && !plan->remote_broker && !plan->ca_certificate; i++)
        if (policy_inspects(plan->apps[i].boundary.policy))
            make_authority(plan);
}

static struct node *ask_remote(const char *path)
{
    AUTO_CLOSE int fd = unix_connect(path, SOCK_STREAM);
    struct node *answer = NULL;
    int r = fd < 0 ? fd : remote_get(fd, REMOTE_BOOT_PATH, &answer);

    if (r < 0)
        refuse("start agent-init --serve-egress SOCKET on the host, and mount the socket here",
               "cannot reach the broker at %s: %s", path, strerror(-r));
    return answer;
}

void plan_remote_egress(struct plan *plan)
{
    struct app *app = &plan->apps[0];
    const struct sandbox *sandbox = &app->boundary.policy->sandbox;

    if (!plan->remote_broker)
        return;
    AUTO_NODE struct node *answer = ask_remote(plan->remote_broker);
    struct remote_boot boot = { 0 };
    if (codec_read(answer, remote_boot_coder, &boot))
        refuse("mount the socket of agent-init --serve-egress", "%s is not an agent-init broker",
               plan->remote_broker);

    /* It does all the judging, so our own policy would otherwise be a false claim. */
    const char *difference = policy_difference(app->boundary.policy, boot.policy);
    if (difference)
        refuse("give both the same berth.yml", "the broker at %s and this container disagree on %s",
               plan->remote_broker, difference);
    plan->ca_certificate = boot.ca_certificate;
    for (size_t i = 0; i < sandbox->credential_count; i++) {
        const char *name = sandbox->credentials[i].name;

        if (env_get(&app->env, name))
            refuse("set it only where --serve-egress runs",
                   "%s is set inside the container, which is meant to hold no key", name);
        env_set(&app->env, name, "%s", boot.stand_ins.items[i]);
    }
}
