#include "init/cli/served.h"

#include <sys/time.h>

#include "init/cli/client.h"
#include "init/ipc/remote_boot.h"
#include "init/log/log.h"
#include "init/os/sockets.h"
#include "policy/kinds.h"

/* Paths and ports are the container's own affair. The rest is the broker's. */
static void follow(struct sandbox_view *view, const struct remote_state *state)
{
    struct policy *policy = view->boundary.policy;
    struct policy before = *policy;

    policy->capabilities = NULL;
    policy->capability_count = 0;
    EACH_CAPABILITY (capability, &before) {
        if (!capability_can_change(capability) || policy_has(state->policy, capability->text))
            *APPEND(policy->capabilities, policy->capability_count) = *capability;
        else
            capability_free((struct capability *)capability);
    }
    free_pointer(&before.capabilities);
    EACH_CAPABILITY (capability, state->policy) {
        struct capability copy;

        if (!capability_can_change(capability) || policy_has(policy, capability->text) ||
            !capability_parse(&copy, capability->text))
            continue;
        copy.from_operator = true;
        copy.is_live = capability->is_live;
        *APPEND(policy->capabilities, policy->capability_count) = copy;
    }
    view->boundary.has_upstream = state->has_upstream;
}

/* Through the relay's port, which an app can reach as well as the operator. */
static struct node *ask_broker(uint16_t port)
{
    struct sockaddr_in relay = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct node *answer = NULL;

    if (fd >= 0 && connect(fd, (struct sockaddr *)&relay, sizeof(relay)) == 0)
        remote_get(fd, REMOTE_STATE_PATH, &answer);
    return answer;
}

void served_follow_from_container(struct sandbox_view *view)
{
    AUTO_NODE struct node *answer = ask_broker(view->boundary.broker_port);
    struct remote_state state = { 0 };

    if (codec_read(answer, remote_state_coder, &state))
        log_warning("see that agent-init --serve-egress is running",
                    "the broker outside does not answer, so its hosts are given as at the start");
    else
        follow(view, &state);
    codec_free(remote_state_coder, &state);
}

void served_follow_from_host(struct sandbox_view *view)
{
    AUTO_NODE struct node *answer = client_try(&(struct query){ .verb = CONTROL_POLICY });
    struct remote_state state = { 0 };

    if (!codec_read(answer, remote_state_coder, &state) &&
        streq(state.policy->name, view->boundary.policy->name))
        follow(view, &state);
    codec_free(remote_state_coder, &state);
}
