/* AWS's signature version 4, in the Authorization field of a request. The app signs with a
 * stand-in; the broker checks that, and signs the request again as it leaves. Nothing is kept or
 * owned here. */
#pragma once

#include "init/broker/message.h"

#define SIGV4_HEX_SIZE 65

/* What is known of one request's signature. Zero is a valid start. */
struct sigv4 {
    char payload[SIGV4_HEX_SIZE]; /* the hash of the body */
    bool encodes_path;            /* again, as all services but S3 do */
    char signature[SIGV4_HEX_SIZE];
};

/* Whether the request is signed, and has a body whose hash no field states. If so, it cannot
 * be verified until sigv4_hash_body() has seen all of that. */
bool sigv4_covers_body(const struct head *head);
void sigv4_hash_body(struct sigv4 *sigv4, const struct text *body);

/* Whether each piece of the body has a signature of its own, which we do not renew. */
bool sigv4_signs_chunks(const struct head *head);

/* Whether the request was signed with this secret, for this Host field. */
bool sigv4_verify(struct sigv4 *sigv4, const struct head *head, const char *host,
                  const char *secret);

/* After sigv4_verify(). Signs those of the same fields that are still there, with their present
 * values, and leaves the new signature in `sigv4`. Returns false if it has changed nothing. */
bool sigv4_sign(struct sigv4 *sigv4, struct head *head, const char *host, const char *secret);
