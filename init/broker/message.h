/* An HTTP request or reply, apart from the protocol that carries it. Zero is an empty one, and each
 * part owns its text. Fields that are about one connection never get here. */
#pragma once

#include "init/broker/stream.h"

#define HEAD_SIZE_MAX  65536
#define FIELDS_MAX     512
#define HEAD_TOO_LARGE "the request's head is over the limit of 64 KiB or 512 headers"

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
    bool accepts_trailers;
};

struct message {
    struct head head;
    struct text body;       /* what has arrived and has not been passed on */
    struct fields trailers; /* not to be read before the end */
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
    bool is_unprocessed; /* It says that it has not acted on the request. */
    uint32_t reset_code; /* with which an HTTP/2 origin broke off */
    const char *fault;   /* why the reply is broken */
};

void fields_add(struct fields *fields, const char *name, const char *value);
void fields_remove(struct fields *fields, bool (*matches)(const char *name, const void *context),
                   const void *context);
void fields_free(struct fields *fields);
const char *fields_find(const struct fields *fields, const char *name); /* the first, or NULL */
size_t fields_count(const struct fields *fields, const char *name);

/* Servers that turn fields into variables read _ and other punctuation in a name as -. */
bool field_name_reads_as(const char *name, const char *lower_case);

/* Whether a server might take it in place of the request's method or path. */
bool field_is_override(const char *name);

bool head_has_method(const struct head *head, const char *method);
bool head_is_about_server(const struct head *head); /* OPTIONS *, which rules see as OPTIONS / */
bool head_is_grpc(const struct head *head);
bool reply_has_body(unsigned status, bool is_wanted);
const char *reason_for(unsigned status); /* "" for an unusual one */

/* Whether it can be written in any version of HTTP and read back the same. */
bool head_is_clean(const struct head *head);

/* For a protocol's reader: the first once a head has its status and framing, the second at the end
 * of the body. Each drops the fields that must go no further. */
void head_drop_hop_fields(struct head *head);
void message_end(struct message *message);

void exchange_fail(struct exchange *exchange, const char *fault);
void head_free(struct head *head);
void message_free(struct message *message);

/* The broker's own reply, whole, in place of what `reply` held. */
void message_compose(struct message *reply, unsigned status, const char *type, const char *body);
