/* An HTTP request or reply, apart from the protocol that carries it. Zero is an empty one, and each
 * part owns its text. Fields that are about one connection never get here. */
#pragma once

#include "init/broker/stream.h"

#define HEAD_SIZE_MAX 65536
#define FIELDS_MAX    512

#define EACH_FIELD(each, fields)                                                                   \
    for (struct field * (each) = (fields)->items; (each) < (fields)->items + (fields)->count;      \
         (each)++)

struct field {
    struct text name, value;
};

struct fields {
    struct field *items;
    size_t count;
};

/* How the end of a body is known. */
enum framing {
    FRAMING_NONE,
    FRAMING_LENGTH,
    FRAMING_CHUNKED,
    FRAMING_CLOSE,
};

struct head {
    struct text method, target; /* of a request */
    unsigned status;            /* of a reply; 0 until it is whole */
    struct text reason;
    struct fields fields;
    struct text upgrade; /* the protocol that is offered, or switched to */
    enum framing framing;
    uint64_t length;
};

struct message {
    struct head head;
    struct text body; /* what has arrived and has not been passed on */
    struct fields trailers;
    enum ending ending;
};

/* A request and its reply, between the side that faces the app and the side that faces the origin.
 * Each side adds to one body and takes from the other. */
struct exchange {
    struct message request, reply;
    struct head interim; /* a 1xx reply that waits to be passed on */

    struct stream *client;     /* woken when the origin's side has done anything */
    enum ending client_ending; /* of all its input, once that is in `request` */
    bool is_last;              /* The origin is to close after it. */

    bool upload_is_over; /* The origin has all of the request, or will take no more. */
    bool is_stale;       /* It closed an idle connection just as we used it. */
    const char *fault;   /* why the reply is broken */
};

void fields_add(struct fields *fields, const char *name, const char *value);
void fields_remove(struct fields *fields, bool (*matches)(const char *name, const void *context),
                   const void *context);
const char *fields_find(const struct fields *fields, const char *name); /* the first, or NULL */
size_t fields_count(const struct fields *fields, const char *name);

/* Servers that turn fields into variables read _ and other punctuation in a name as -. */
bool field_name_reads_as(const char *name, const char *lower_case);

bool head_has_method(const struct head *head, const char *method);
void head_free(struct head *head);
void message_free(struct message *message);

/* The broker's own reply, whole, in place of what `reply` held. */
void message_compose(struct message *reply, unsigned status, const char *type, const char *body);
