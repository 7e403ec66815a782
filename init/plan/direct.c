#include "init/plan/direct.h"

#include "init/confine/socket_call.h"
#include "init/ipc/direct.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/memory.h"

/* An abstract name is as long as an IPv4 address with this many letters, as guard_udp.c needs. */
#define SOCKET_NAME_LENGTH (sizeof(struct sockaddr_in) - sizeof(sa_family_t) - 1)

/* Of an IPv4 range as `struct range` counts them: from /8 to /28. */
#define POOL_BITS_MIN 104
#define POOL_BITS_MAX 124

static char *random_name(const char *prefix, size_t length)
{
    char *name = xformat("%s%*s", prefix, (int)length, "");

    must_succeed(random_letters(name + strlen(prefix), length), "get random numbers");
    return name;
}

static void plan_pool(struct plan *plan)
{
    const char *given = env_get(&plan->env, "AGENT_INIT_ADDRESS_POOL");
    struct range range;

    if (given &&
        (!range_parse(given, &range) || !address_is_ipv4(&range.first) ||
         range.bits < POOL_BITS_MIN || range.bits > POOL_BITS_MAX ||
         address_is_loopback(&range.first) || address_classify(&range.first) == ADDRESS_FORBIDDEN))
        refuse("give an IPv4 range from /8 to /28 that the app has no other use for, like "
               "100.64.0.0/16, and not one for loopback, link-local or multicast",
               "AGENT_INIT_ADDRESS_POOL is \"%s\"", given);
    plan->address_pool = given;
}

void plan_direct(struct plan *plan)
{
    for (size_t i = 0; i < plan->app_count; i++) {
        struct boundary *boundary = &plan->apps[i].boundary;

        if (!boundary->guarded || plan->settings->proxy_only ||
            boundary->policy->sandbox.proxy_only)
            continue;

        /* The container behind --serve-egress decides for itself. */
        boundary->direct_fault = plan->kind == RUN_SERVE_EGRESS ? NULL : socket_call_fault();
        boundary->direct = !boundary->direct_fault;
        if (!policy_needs_broker(boundary->policy))
            continue;
        if (boundary->direct_fault && plan->kind == RUN_BOOT && !plan->is_dry)
            log_info("note: %s: there are no direct connections here, only the proxy: %s",
                     plan->apps[i].name, boundary->direct_fault);
        if (!boundary->direct)
            continue;
        if (!plan->dns_socket) {
            plan->dns_socket = random_name("@", SOCKET_NAME_LENGTH);
            plan_pool(plan);
        }
        boundary->dns_socket = plan->dns_socket;
        boundary->dns_token = random_name("", DNS_TOKEN_LENGTH);
    }
}
