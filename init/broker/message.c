#include "init/broker/message.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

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

static void fields_free(struct fields *fields)
{
    EACH_FIELD (field, fields)
        field_free(field);
    free(fields->items);
}

bool field_name_reads_as(const char *name, const char *lower_case)
{
    for (; *name; name++, lower_case++)
        if ((isalnum((uint8_t)*name) ? tolower((uint8_t)*name) : '-') != *lower_case)
            return false;
    return !*lower_case;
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

void message_compose(struct message *reply, unsigned status, const char *type, const char *body)
{
    static const struct {
        unsigned status;
        const char *reason;
    } reasons[] = {
        { 200, "OK" },
        { 400, "Bad Request" },
        { 403, "Forbidden" },
        { 408, "Request Timeout" },
        { 502, "Bad Gateway" },
        { 431, "Request Header Fields Too Large" },
        { 503, "Service Unavailable" },
    };

    message_free(reply);
    reply->head =
        (struct head){ .status = status, .framing = FRAMING_LENGTH, .length = strlen(body) };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            text_puts(&reply->head.reason, reasons[i].reason);
    fields_add(&reply->head.fields, "Content-Type", type);
    text_puts(&reply->body, body);
    reply->ending = ENDING_CLEAN;
}
