#include "init/broker/message.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "policy/util/lists.h"

#define TOKEN_CHARACTERS UPPERCASE LOWERCASE DIGITS "!#$%&'*+-.^_`|~"
#define HOP_FIELDS                                                                                 \
    "Connection Keep-Alive Proxy-Authenticate Proxy-Authorization Proxy-Connection TE Trailer "    \
    "Transfer-Encoding Upgrade Content-Length"

void fields_add(struct fields *fields, const char *name, const char *value)
{
    struct field *field = APPEND(fields->items, fields->count);

    *field = (struct field){ 0 };
    text_puts(&field->name, name);
    text_puts(&field->value, value);
}

static void field_free(struct field *field)
{
    text_free(&field->name);
    text_wipe(&field->value);
}

void fields_remove(struct fields *fields, bool (*matches)(const char *name, const void *context),
                   const void *context)
{
    size_t count = 0;

    EACH_FIELD (field, fields) {
        if (matches(text_string(&field->name), context))
            field_free(field);
        else
            fields->items[count++] = *field;
    }
    fields->count = count;
}

const char *fields_find(const struct fields *fields, const char *name)
{
    EACH_FIELD (field, fields)
        if (strcasecmp(text_string(&field->name), name) == 0)
            return text_string(&field->value);
    return NULL;
}

size_t fields_count(const struct fields *fields, const char *name)
{
    size_t count = 0;

    EACH_FIELD (field, fields)
        count += strcasecmp(text_string(&field->name), name) == 0;
    return count;
}

void fields_free(struct fields *fields)
{
    EACH_FIELD (field, fields)
        field_free(field);
    free(fields->items);
    *fields = (struct fields){ 0 };
}

bool field_name_reads_as(const char *name, const char *lower_case)
{
    for (; *name; name++, lower_case++)
        if ((isalnum((uint8_t)*name) ? tolower((uint8_t)*name) : '-') != *lower_case)
            return false;
    return !*lower_case;
}

bool field_is_override(const char *name)
{
    static const char *const overrides[] = { "x-http-method-override", "x-http-method",
                                             "x-method-override", "x-original-url",
                                             "x-rewrite-url" };

    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        if (field_name_reads_as(name, overrides[i]))
            return true;
    return false;
}

static bool has_byte_up_to(const struct text *text, char highest, bool tab_allowed)
{
    for (size_t i = 0; i < text->length; i++) {
        char c = text->data[i];

        if (((uint8_t)c <= (uint8_t)highest || c == 0x7f) && !(c == '\t' && tab_allowed))
            return true;
    }
    return false;
}

static bool fields_are_clean(const struct fields *fields)
{
    EACH_FIELD (field, fields)
        if (strspn(field->name.data, TOKEN_CHARACTERS) != field->name.length ||
            field->name.length == 0 || has_byte_up_to(&field->value, 0x1f, true))
            return false;
    return true;
}

bool head_is_clean(const struct head *head)
{
    return !has_byte_up_to(&head->target, ' ', false) &&
           !has_byte_up_to(&head->reason, 0x1f, true) && fields_are_clean(&head->fields);
}

static bool is_listed(const char *word, const void *words)
{
    size_t length = strlen(word);

    for (const char *at = words; *(at += strspn(at, ", \t")); at += strcspn(at, ", \t"))
        if (strcspn(at, ", \t") == length && strncasecmp(at, word, length) == 0)
            return true;
    return false;
}

static char *lower_copy(const char *string)
{
    char *copy = xstrdup(string);

    for (char *c = copy; *c; c++)
        *c = (char)tolower((uint8_t)*c);
    return copy;
}

/* `named` is sorted, since Connection can hold thousands of words. */
static bool is_hop_field(const char *name, const void *named)
{
    AUTO_FREE char *lower = ((const struct strings *)named)->count ? lower_copy(name) : NULL;

    return is_listed(name, HOP_FIELDS) || strings_has_sorted(named, lower);
}

/* A reply with no body may still state the length of the one that it stands for. */
void head_drop_hop_fields(struct head *head)
{
    const char *length = fields_find(&head->fields, "Content-Length"),
               *codings = fields_find(&head->fields, "TE");
    bool keeps_length = length && head->status >= 200 && head->framing == FRAMING_NONE;
    AUTO_FREE char *stated = keeps_length ? xstrdup(length) : NULL;
    AUTO_STRINGS struct strings named = { 0 };

    head->accepts_trailers = !head->status && codings && is_listed("trailers", codings);
    EACH_FIELD (field, &head->fields) {
        if (strcasecmp(field->name.data, "Connection") != 0)
            continue;
        AUTO_FREE char *words = lower_copy(text_string(&field->value));
        strings_split(&named, words, ", \t");
    }
    strings_sort(&named);
    fields_remove(&head->fields, is_hop_field, &named);
    if (stated)
        fields_add(&head->fields, "Content-Length", stated);
}

/* Some servers add trailers to the head, which was judged and filtered without them. */
static bool is_unfit_as_trailer(const char *name, const void *unused)
{
    (void)unused;
    return is_listed(name, HOP_FIELDS " Host") || field_is_override(name) ||
           field_name_reads_as(name, "accept-encoding") ||
           field_name_reads_as(name, "grpc-accept-encoding");
}

void message_end(struct message *message)
{
    fields_remove(&message->trailers, is_unfit_as_trailer, NULL);
    if (!fields_are_clean(&message->trailers))
        fields_free(&message->trailers);
    if (!message->ending)
        message->ending = ENDING_CLEAN;
}

void exchange_fail(struct exchange *exchange, const char *fault)
{
    exchange->reply.ending = ENDING_BROKEN;
    exchange->fault = fault;
}

bool head_is_about_server(const struct head *head)
{
    return head_has_method(head, "OPTIONS") && streq(text_string(&head->target), "*");
}

bool head_is_grpc(const struct head *head)
{
    const char *type = fields_find(&head->fields, "Content-Type");

    return type && (streq(type, "application/grpc") || starts_with(type, "application/grpc+"));
}

bool reply_has_body(unsigned status, bool is_wanted)
{
    return is_wanted && status >= 200 && status != 204 && status != 304;
}

bool head_has_method(const struct head *head, const char *method)
{
    return streq(text_string(&head->method), method);
}

void head_free(struct head *head)
{
    text_free(&head->method);
    text_free(&head->target);
    text_free(&head->reason);
    text_free(&head->upgrade);
    fields_free(&head->fields);
    *head = (struct head){ 0 };
}

void message_free(struct message *message)
{
    head_free(&message->head);
    text_free(&message->body);
    fields_free(&message->trailers);
    *message = (struct message){ 0 };
}

const char *reason_for(unsigned status)
{
    static const struct {
        unsigned status;
        const char *reason;
    } reasons[] = {
        { 100, "Continue" },
        { 200, "OK" },
        { 201, "Created" },
        { 204, "No Content" },
        { 301, "Moved Permanently" },
        { 302, "Found" },
        { 304, "Not Modified" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 408, "Request Timeout" },
        { 409, "Conflict" },
        { 413, "Content Too Large" },
        { 429, "Too Many Requests" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
    };

    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "";
}

void message_compose(struct message *reply, unsigned status, const char *type, const char *body)
{
    message_free(reply);
    reply->head =
        (struct head){ .status = status, .framing = FRAMING_LENGTH, .length = strlen(body) };
    text_puts(&reply->head.reason, reason_for(status));
    fields_add(&reply->head.fields, "Content-Type", type);
    text_puts(&reply->body, body);
    reply->ending = ENDING_CLEAN;
}
