#include "init/broker/front_end.h"

#include <arpa/inet.h>
#include <errno.h>

#include "init/broker/naming.h"
#include "init/broker/record.h"
#include "init/broker/socks.h"
#include "init/ipc/direct.h"
#include "init/ipc/remote_boot.h"
#include "policy/decide.h"
#include "policy/net/target.h"

/* How long a direct client has to say which name it means. Elsewhere, the server may speak first.
 */
#define WEB_NAMING_PATIENCE   10.0
#define OTHER_NAMING_PATIENCE 1.0

static void refuse_host(struct request *request, const char *fault)
{
    AUTO_FREE char *reason = xformat("the host %s", fault);
    struct app *app = request->client->app;

    record_refusal(app->broker, app, reason);
    request_refuse(request, 400, "%s", reason);
}

/* Leaves the path and the query as the target. */
static const char *split_url(struct request *request, struct host *host)
{
    struct text *target = &request->exchange.request.head.target;
    AUTO_FREE char *url = text_take(target);

    return url_parse(url, host, &request->is_secure, target);
}

/* Inside a tunnel, whatever names a host must name the tunnel's. */
static void route_inside_with(struct request *request, bool ignores_port)
{
    struct head *head = &request->exchange.request.head;
    const struct client *client = request->client;
    const char *named = fields_find(&head->fields, "Host");
    struct host in_url = client->host, in_field = client->host;
    bool is_valid = fields_count(&head->fields, "Host") <= 1;

    request->host = client->host;
    if (text_string(&head->target)[0] == '/' || head_is_about_server(head))
        text_cut(&head->target, strcspn(head->target.data, "#"));
    else if (split_url(request, &in_url))
        is_valid = false;
    if (named && host_parse(&in_field, named, strlen(named), client->host.port))
        is_valid = false;
    if (ignores_port)
        in_field.port = client->host.port;
    request->is_secure |= client->stream.tls != NULL;
    if (is_valid && host_equal(&in_url, &client->host) && host_equal(&in_field, &client->host))
        request_start(request);
    else
        request_deny(request, "the request names another host than its tunnel does");
}

static void route_inside(struct request *request)
{
    route_inside_with(request, false);
}

static void route_inside_github(struct request *request)
{
    route_inside_with(request, true);
}

/* What a container asks of --serve-egress itself. Returns false if the request is not that. */
static bool answer_container(struct request *request)
{
    const struct broker *broker = request->client->app->broker;
    const struct broker_config *config = broker->config;
    const char *target = text_string(&request->exchange.request.head.target);
    struct remote_state state = { config->common.apps->policy, broker->has_upstream };
    struct remote_boot boot = { config->served_policy, config->ca_certificate,
                                config->credentials->stand_ins };
    AUTO_TEXT struct text answer = { 0 };

    if (streq(target, REMOTE_BOOT_PATH))
        codec_write(&(struct json){ .out = &answer }, NULL, remote_boot_coder, &boot);
    else if (streq(target, REMOTE_STATE_PATH))
        codec_write(&(struct json){ .out = &answer }, NULL, remote_state_coder, &state);
    else
        return false;
    request_answer(request, 200, "application/json", answer.data);
    return true;
}

static const char *parse_authority(struct request *request)
{
    const struct text *target = &request->exchange.request.head.target;

    return host_parse(&request->host, text_string(target), target->length, 443);
}

static void route_proxy(struct request *request)
{
    if (!request->is_tunnel && request->client->app->broker->config->serves_containers &&
        answer_container(request))
        return;
    const char *fault =
        request->is_tunnel ? parse_authority(request) : split_url(request, &request->host);
    if (fault)
        refuse_host(request, fault);
    else
        request_start(request);
}

static void route_github(struct request *request)
{
    const struct app *app = request->client->app;
    const char *fault = parse_authority(request);

    if (!request->is_tunnel) {
        request_refuse(request, 400, "this port takes only CONNECT");
    } else if (fault) {
        refuse_host(request, fault);
    } else if (!host_is_github(app->policy, &request->host)) {
        record_github_connect_denied(app, &request->host);
        request_refuse(request, 403,
                       "this port is for " GITHUB_HOST " alone, and needs a github: capability");
    } else {
        request->host.port = 443;
        request_start(request);
    }
}

/* Of a refused CONNECT, most clients show the status line and nothing else. */
static void answer_connect(struct request *request, struct text *out)
{
    struct message *reply = &request->exchange.reply;

    if (request->phase != REQUEST_ANSWERED) {
        text_puts(out, "HTTP/1.1 200 Connection Established\r\n\r\n");
        return;
    }
    text_printf(&reply->head.reason, " (%s)", request->refusal);
    http1_write_reply(out, &reply->head, FRAMING_LENGTH, true);
    text_puts(out, reply->body.data);
}

static enum preamble_outcome read_socks(struct request *request, struct preamble *state)
{
    struct stream *stream = &request->client->stream;
    const uint8_t *bytes = (const uint8_t *)text_string(&stream->in);
    struct app *app = request->client->app;
    enum socks_code code = SOCKS_FAILED;
    bool is_greeting = !state->is_greeted, acceptable = false;
    size_t used = is_greeting
                      ? socks_parse_greeting(bytes, stream->in.length, &acceptable)
                      : socks_parse_request(bytes, stream->in.length, &request->host, &code);

    if (used == 0)
        return PREAMBLE_INCOMPLETE;
    text_drop(&stream->in, used);
    state->is_greeted = true;
    if (is_greeting) {
        socks_write_choice(&stream->out, acceptable);
        return acceptable ? PREAMBLE_INCOMPLETE : PREAMBLE_REJECTED;
    }
    if (code != SOCKS_SUCCEEDED) {
        record_refusal(app->broker, app,
                       "the SOCKS request is not CONNECT to a valid host and port");
        socks_write_reply(&stream->out, code);
        return PREAMBLE_REJECTED;
    }
    request_start(request);
    return PREAMBLE_READ;
}

static void answer_socks(struct request *request, struct text *out)
{
    unsigned status = request->exchange.reply.head.status;

    socks_write_reply(out, !status         ? SOCKS_SUCCEEDED
                           : status == 403 ? SOCKS_NOT_ALLOWED
                                           : SOCKS_UNREACHABLE);
}

static void answer_direct(struct request *request, struct text *out)
{
    text_add(out, &(uint8_t){ (uint8_t)request->error }, 1);
}

static enum preamble_outcome read_name(struct request *request, struct preamble *state)
{
    if (!name_by_first_bytes(&state->address, &request->client->stream.in, &request->host) &&
        !state->is_overdue)
        return PREAMBLE_UNNAMED;
    state->patience = 0;
    request_start(request);
    return PREAMBLE_READ;
}

static enum preamble_outcome read_direct(struct request *request, struct preamble *state)
{
    struct stream *stream = &request->client->stream;
    struct direct_preamble preamble;
    char spelled[INET_ADDRSTRLEN];

    if (state->is_answered)
        return read_name(request, state);
    if (stream->in.length < sizeof(preamble))
        return PREAMBLE_INCOMPLETE;
    memcpy(&preamble, stream->in.data, sizeof(preamble));
    text_drop(&stream->in, sizeof(preamble));
    inet_ntop(AF_INET, &preamble.address, spelled, sizeof(spelled));
    host_parse_name(&request->host, spelled, strlen(spelled));
    request->host.port = ntohs(preamble.port);
    request->error = request->host.port ? 0 : ECONNREFUSED;
    if (request->error || request->host.port == DNS_PORT) {
        answer_direct(request, &stream->out);
        return request->error ? PREAMBLE_REJECTED : PREAMBLE_DNS;
    }
    request->client->is_direct = true;
    state->address = request->host.address;
    if (!name_address(request->client->app, &request->host)) {
        bool is_web = request->host.port == 80 || request->host.port == 443;

        answer_direct(request, &stream->out);
        state->is_answered = true;
        state->patience = is_web ? WEB_NAMING_PATIENCE : OTHER_NAMING_PATIENCE;
        return PREAMBLE_UNNAMED;
    }
    state->patience = preamble.is_blocking ? DIRECT_BLOCKING_PATIENCE : DIRECT_PATIENCE;
    request_start(request);
    return PREAMBLE_READ;
}

static const struct front_end inside = { .route = route_inside };
static const struct front_end inside_github = { .route = route_inside_github };
static const struct front_end proxy = { NULL, route_proxy, answer_connect, &inside };
static const struct front_end github = { NULL, route_github, answer_connect, &inside_github };
static const struct front_end socks = { read_socks, NULL, answer_socks, &inside };
static const struct front_end direct = { read_direct, NULL, answer_direct, &inside };

const struct front_end *front_end_for(const struct app *app, enum broker_port port,
                                      uint8_t first_byte)
{
    if (port == PORT_GITHUB)
        return &github;
    if (first_byte == DIRECT_MARK && app->pool)
        return &direct;
    return first_byte == SOCKS_VERSION ? &socks : &proxy;
}
