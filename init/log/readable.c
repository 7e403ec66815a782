#include "init/log/readable.h"

#include <inttypes.h>

#include "init/log/log.h"
#include "policy/util/node_json.h"

#define RECENT_MAX 64

#define RED    "1;31"
#define YELLOW "33"
#define GREEN  "32"
#define BOLD   "1"

/* {key} stands for that field. The event's `reason` follows, if it has one. */
static const struct form {
    const char *event, *word, *colour, *text;
} forms[] = {
    { "boot_started", "started", GREEN, "{apps}" },
    { "app_exited", "exited", BOLD, "status {exitCode}" },
    { "exec_exited", "exited", BOLD, "a command, with status {exitCode}" },
    { "navigate_denied", "denied", RED, "{host}:{port}" },
    { "blocked_address", "denied", RED, "the address {address} of {host}" },
    { "request_denied", "denied", RED, "{method} {host}{path}" },
    { "denied", "denied", RED, "{method} api.github.com{path}: it needs {requested}" },
    { "connect_denied", "denied", RED, "{host}, at GitHub's port" },
    { "connection_refused", "denied", RED, "a connection to the broker" },
    { "publish_denied", "denied", RED, "publishing on {topic}" },
    { "subscribe_denied", "denied", RED, "subscribing to {topic}" },
    { "path_denied", "denied", RED, "{action} {path} ({rule})" },
    { "event_withheld", "withheld", YELLOW, "an event on {topic}, from {subscriber}" },
    { "budget_spent", "waiting", YELLOW, "for room in the broker" },
    { "lookup_failed", "failed", YELLOW, "looking up {host}" },
    { "credential_unusable", "failed", YELLOW, "the header {header} for {host}" },
    { "approval_requested", "question", YELLOW,
      "{request}; answer with --approve {id} or --reject {id}" },
    { "approval_granted", "approved", GREEN, "{request}" },
    { "approval_rejected", "rejected", RED, "{request}" },
    { "approval_expired", "unanswered", RED, "{request}" },
    { "lookup_denied", "denied", RED, "looking up {host}" },
    { "capability_granted", "granted", GREEN, "{capability}" },
    { "capability_revoked", "revoked", YELLOW, "{capability}" },
    { "capability_expired", "expired", YELLOW, "{capability}" },
    { "secrets_reloaded", "reloaded", GREEN, "{changed}" },
    { "reload_refused", "not reloaded", RED, "the secrets files" },
    { "events_left_out", "left out", YELLOW, "{count} of {kind}" },
};

static struct {
    struct text line;
    uint64_t repeats;
} recent[RECENT_MAX];
static size_t oldest;

static void add_value(struct text *out, const struct node *value)
{
    if (!value)
        return;
    text_puts(out, value->text ? value->text : value->count ? "" : "nothing new");
    for (size_t i = 0; i < value->count; i++) {
        text_puts(out, i ? ", " : "");
        add_value(out, value->items[i]);
    }
}

static void fill_in(struct text *out, const char *text, const struct node *event)
{
    for (const char *brace; (brace = strchr(text, '{')); text = strchr(brace, '}') + 1) {
        AUTO_FREE char *key = xstrndup(brace + 1, strcspn(brace + 1, "}"));

        text_add(out, text, (size_t)(brace - text));
        add_value(out, node_get(event, key));
    }
    text_puts(out, text);
}

static const struct form *form_of(const struct node *event)
{
    static const struct form command = { NULL, "denied", RED, "running {command}" };
    const char *name = node_string(event, "event"), *effect = node_string(event, "effect");

    for (size_t i = 0; name && i < COUNT_OF(forms); i++)
        if (streq(forms[i].event, name))
            return &forms[i];
    return node_get(event, "command") && effect && streq(effect, "deny") ? &command : NULL;
}

static void add_time_limit(struct text *out, const struct node *event)
{
    int64_t milliseconds = node_number(event, "milliseconds");
    AUTO_FREE char *time = milliseconds ? format_duration((double)milliseconds / 1000) : NULL;

    if (time)
        text_printf(out, " for %s", time);
}

bool readable_format(struct text *out, const struct node *event, bool in_colour)
{
    const struct form *form = form_of(event);
    AUTO_TEXT struct text words = { 0 };

    if (!form)
        return false;
    fill_in(&words, node_get(event, "app") ? "{app}: " : "", event);
    fill_in(&words, form->text, event);
    add_time_limit(&words, event);
    fill_in(&words, node_get(event, "add") ? "; add {add}" : "", event);
    fill_in(&words, node_get(event, "reason") ? ": {reason}" : "", event);
    if (in_colour)
        text_printf(out, "\033[%sm%s\033[0m ", form->colour, form->word);
    else
        text_printf(out, "%s ", form->word);
    text_puts_safe(out, text_string(&words));
    return true;
}

static void print(const struct text *line, uint64_t repeats)
{
    AUTO_TEXT struct text whole = { 0 };

    text_printf(&whole, "[agent-init] %s", line->data);
    if (repeats)
        text_printf(&whole, " (%" PRIu64 " more time%s)", repeats, repeats == 1 ? "" : "s");
    text_puts(&whole, "\n");
    log_raw(&whole);
}

static void print_repeats_of(size_t index)
{
    if (recent[index].repeats)
        print(&recent[index].line, recent[index].repeats);
    recent[index].repeats = 0;
}

void readable_start_over(void)
{
    for (size_t i = 0; i < RECENT_MAX; i++) {
        print_repeats_of(i);
        text_cut(&recent[i].line, 0);
    }
}

bool readable_print(const struct text *json, bool in_colour)
{
    AUTO_DIAGS struct diags ignored = { 0 };
    AUTO_NODE struct node *event = node_parse_json_with_nuls(json, &ignored);
    AUTO_TEXT struct text line = { 0 };

    if (!readable_format(&line, event, in_colour))
        return false;
    for (size_t i = 0; i < RECENT_MAX; i++) {
        if (streq(text_string(&recent[i].line), line.data)) {
            recent[i].repeats++;
            return true;
        }
    }
    print_repeats_of(oldest);
    text_cut(&recent[oldest].line, 0);
    text_puts(&recent[oldest].line, line.data);
    oldest = (oldest + 1) % RECENT_MAX;
    print(&line, 0);
    return false;
}

void readable_print_repeats(void)
{
    for (size_t i = 0; i < RECENT_MAX; i++)
        print_repeats_of(i);
}
