#include "init/broker/naming.h"

#include "init/broker/hello.h"
#include "init/broker/resolver_files.h"
#include "policy/decide.h"

/* The best name is one that passes, and the next best one that a rule denies. */
static bool name_by_hosts_file(const struct policy *policy, struct host *host)
{
    AUTO_STRINGS struct strings names = { 0 };
    bool is_granted = decide_host(policy, host).grant, passes = false, differ = false;
    size_t granted = 0;
    struct host named;

    resolver_names_of(&host->address, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (host_parse(&named, names.items[i], strlen(names.items[i]), host->port))
            continue;
        struct verdict verdict = decide_host(policy, &named);
        if (verdict.grant ? !passes : i == 0 && !is_granted)
            *host = named;
        if (!verdict.grant)
            continue;
        granted++;
        passes |= verdict.effect != EFFECT_DENY;
        differ |= verdict.effect != EFFECT_ALLOW || host_is_inspected(policy, &named);
    }
    return granted < 2 || !differ || !passes;
}

bool name_address(const struct app *app, struct host *host)
{
    const char *name = address_pool_name(app->pool, &app->broker->pool_range, &host->address);
    const struct capability *grant = decide_host(app->policy, host).grant;

    if (name)
        host_parse(host, name, strlen(name), host->port);
    else if (!grant || !streq(grant->right.host.glob, host->name))
        return name_by_hosts_file(app->policy, host);
    return true;
}

/* Returns false if more bytes would help. The name is left empty if there is none. */
static bool find_stated_host(const struct text *bytes, uint16_t port, struct host *out)
{
    enum hello hello = hello_parse((const uint8_t *)text_string(bytes), bytes->length, port, out);
    CLEANUP(message_free) struct message request = { 0 };
    AUTO_TEXT struct text copy = { 0 };
    struct http1 parser;

    if (hello == HELLO_NAMED)
        return true;
    *out = (struct host){ 0 };
    if (hello != HELLO_NOT_TLS)
        return hello != HELLO_INCOMPLETE;
    text_add(&copy, bytes->data, bytes->length);
    http1_expect_request(&parser);
    enum http1_event event = http1_parse(&parser, &copy, &request);
    const char *field = event == PARSED_HEAD ? fields_find(&request.head.fields, "Host") : NULL;
    if (field && host_parse(out, field, strlen(field), port))
        *out = (struct host){ 0 };
    return event != PARSED_PART;
}

bool name_by_first_bytes(const struct address *address, const struct text *bytes, struct host *host)
{
    AUTO_STRINGS struct strings names = { 0 };
    struct host stated;

    if (bytes->length == 0 || !find_stated_host(bytes, host->port, &stated))
        return false;
    resolver_names_of(address, &names);
    stated.port = host->port;
    if (strings_has(&names, stated.name))
        *host = stated;
    return true;
}
