#include "init/broker/sigv4.h"

#include <inttypes.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <strings.h>

#include "policy/net/target.h"
#include "policy/util/lists.h"

#define ALGORITHM     "AWS4-HMAC-SHA256"
#define PAYLOAD_FIELD "X-Amz-Content-Sha256"

/* "AWS4-HMAC-SHA256 Credential=KEY/DATE/REGION/SERVICE/aws4_request, SignedHeaders=a;b, Signature="
 */
struct authorization {
    struct strings words;
    const char *credential, *scope, *signature; /* within `words` */
    struct strings names;
};

#define AUTO_AUTHORIZATION CLEANUP(authorization_free)

static void authorization_free(struct authorization *authorization)
{
    strings_wipe(&authorization->words);
    strings_free(&authorization->names);
}

static const char *parameter(const struct strings *words, const char *prefix)
{
    for (size_t i = 0; i < words->count; i++)
        if (starts_with(words->items[i], prefix))
            return words->items[i] + strlen(prefix);
    return "";
}

static bool is_signed(const struct head *head)
{
    return fields_count(&head->fields, "Authorization") == 1 &&
           starts_with(fields_find(&head->fields, "Authorization"), ALGORITHM " ");
}

static bool authorization_parse(struct authorization *out, const struct head *head)
{
    if (!is_signed(head))
        return false;
    strings_split(&out->words, fields_find(&head->fields, "Authorization"), " ,");
    out->credential = parameter(&out->words, "Credential=");
    out->scope = strchr(out->credential, '/');
    out->signature = parameter(&out->words, "Signature=");
    strings_split(&out->names, parameter(&out->words, "SignedHeaders="), ";");

    /* In order and in lower case, so that no field can be named twice. */
    for (size_t i = 0; i < out->names.count; i++)
        if (strpbrk(out->names.items[i], UPPERCASE) ||
            (i > 0 && strcmp(out->names.items[i - 1], out->names.items[i]) >= 0))
            return false;
    return out->scope && strings_has(&out->names, "host");
}

static void spell_digest(char out[SIGV4_HEX_SIZE], const uint8_t digest[SHA256_DIGEST_LENGTH])
{
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
        snprintf(out + 2 * i, 3, "%02x", digest[i]);
}

static bool hash(char out[SIGV4_HEX_SIZE], const struct text *text)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    if (!SHA256((const uint8_t *)text_string(text), text->length, digest))
        return false;
    spell_digest(out, digest);
    return true;
}

static bool add_path(struct text *out, const char *target, bool encodes)
{
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?"));
    AUTO_TEXT struct text normal = { 0 };

    if (!encodes)
        text_puts(out, path);
    else if (target_normalise(&normal, path, TARGET_CANONICAL))
        percent_encode(out, normal.data, normal.length, "/");
    else
        return false;
    return true;
}

static bool add_respelled(struct text *out, const char *bytes, size_t length)
{
    AUTO_TEXT struct text plain = { 0 };

    if (!percent_decode(&plain, bytes, length))
        return false;
    percent_encode(out, text_string(&plain), plain.length, "");
    return true;
}

/* Sorted by name and then value. A space stands for = until then, since it sorts before all else.
 */
static bool add_query(struct text *out, const char *target)
{
    AUTO_FREE char *query = xstrdup(strchr(target, '?') ? strchr(target, '?') + 1 : "");
    AUTO_STRINGS struct strings written = { 0 }, pairs = { 0 };

    for (char *plus = query; (plus = strchr(plus, '+'));)
        *plus = ' ';
    strings_split(&written, query, "&");
    for (size_t i = 0; i < written.count; i++) {
        const char *name = written.items[i], *end = strchrnul(name, '='),
                   *value = end + (*end == '=');
        AUTO_TEXT struct text pair = { 0 };

        if (!add_respelled(&pair, name, (size_t)(end - name)))
            return false;
        text_puts(&pair, " ");
        if (!add_respelled(&pair, value, strlen(value)))
            return false;
        strings_add(&pairs, pair.data);
    }
    strings_sort(&pairs);
    for (size_t i = 0; i < pairs.count; i++)
        *strchr(pairs.items[i], ' ') = '=';
    strings_join(out, &pairs, "&");
    return true;
}

static void add_values(struct text *out, const struct fields *fields, const char *name)
{
    const char *separator = "";

    EACH_FIELD (field, fields) {
        AUTO_STRINGS struct strings words = { 0 };

        if (strcasecmp(text_string(&field->name), name) != 0)
            continue;
        strings_split(&words, text_string(&field->value), " \t");
        text_puts(out, separator);
        strings_join(out, &words, " ");
        separator = ",";
    }
}

/* The fields of framing are no longer among the head's, but a client may have signed them. */
static bool add_field(struct text *out, const struct head *head, const char *host, const char *name)
{
    text_printf(out, "%s:", name);
    if (streq(name, "host"))
        text_puts(out, host);
    else if (fields_find(&head->fields, name))
        add_values(out, &head->fields, name);
    else if (streq(name, "content-length") && head->framing != FRAMING_CHUNKED)
        text_printf(out, "%" PRIu64, head->framing == FRAMING_LENGTH ? head->length : 0);
    else if (streq(name, "transfer-encoding"))
        text_puts(out, "chunked");
    else
        return false;
    text_puts(out, "\n");
    return true;
}

static bool hash_request(char out[SIGV4_HEX_SIZE], const struct sigv4 *sigv4,
                         const struct head *head, const char *host, const struct strings *names)
{
    const char *payload = fields_find(&head->fields, PAYLOAD_FIELD);
    CLEANUP(text_wipe) struct text request = { 0 };

    text_printf(&request, "%s\n", text_string(&head->method));
    if (!add_path(&request, text_string(&head->target), sigv4->encodes_path))
        return false;
    text_puts(&request, "\n");
    if (!add_query(&request, text_string(&head->target)))
        return false;
    text_puts(&request, "\n");
    for (size_t i = 0; i < names->count; i++)
        if (!add_field(&request, head, host, names->items[i]))
            return false;
    text_puts(&request, "\n");
    strings_join(&request, names, ";");
    text_printf(&request, "\n%s", payload ? payload : sigv4->payload);
    return hash(out, &request);
}

/* Each part of the scope, and last the string to sign, is a message whose HMAC is the next key. */
static bool compute(struct sigv4 *sigv4, const struct head *head, const char *host,
                    const struct authorization *authorization, const char *secret)
{
    const char *time = fields_find(&head->fields, "X-Amz-Date");
    AUTO_STRINGS struct strings messages = { 0 };
    CLEANUP(text_wipe) struct text key = { 0 };
    char request[SIGV4_HEX_SIZE];

    strings_split(&messages, authorization->scope, "/");
    if (!time || messages.count != 4 ||
        !hash_request(request, sigv4, head, host, &authorization->names))
        return false;
    strings_adopt(&messages,
                  xformat(ALGORITHM "\n%s\n%s\n%s", time, authorization->scope + 1, request));
    text_printf(&key, "AWS4%s", secret);
    for (size_t i = 0; i < messages.count; i++) {
        uint8_t digest[SHA256_DIGEST_LENGTH];

        if (!HMAC(EVP_sha256(), key.data, (int)key.length, (const uint8_t *)messages.items[i],
                  strlen(messages.items[i]), digest, NULL))
            return false;
        text_wipe(&key);
        text_add(&key, digest, sizeof(digest));
    }
    spell_digest(sigv4->signature, (const uint8_t *)key.data);
    return true;
}

bool sigv4_covers_body(const struct head *head)
{
    return is_signed(head) && !fields_find(&head->fields, PAYLOAD_FIELD) &&
           (head->framing == FRAMING_LENGTH ? head->length > 0 : head->framing != FRAMING_NONE);
}

/* If it fails, so does the verification. */
void sigv4_hash_body(struct sigv4 *sigv4, const struct text *body)
{
    hash(sigv4->payload, body);
}

bool sigv4_signs_chunks(const struct head *head)
{
    const char *payload = fields_find(&head->fields, PAYLOAD_FIELD);

    return payload && starts_with(payload, "STREAMING-" ALGORITHM);
}

bool sigv4_verify(struct sigv4 *sigv4, const struct head *head, const char *host,
                  const char *secret)
{
    AUTO_AUTHORIZATION struct authorization authorization = { 0 };

    if (!authorization_parse(&authorization, head))
        return false;
    if (!sigv4_covers_body(head))
        sigv4_hash_body(sigv4, &(struct text){ 0 });
    for (int encodes = 0; encodes <= 1; encodes++) {
        sigv4->encodes_path = encodes;
        if (compute(sigv4, head, host, &authorization, secret) &&
            streq(sigv4->signature, authorization.signature))
            return true;
    }
    return false;
}

static bool is_authorization(const char *name, const void *unused)
{
    (void)unused;
    return strcasecmp(name, "Authorization") == 0;
}

bool sigv4_sign(struct sigv4 *sigv4, struct head *head, const char *host, const char *secret)
{
    AUTO_AUTHORIZATION struct authorization authorization = { 0 };
    struct strings *names = &authorization.names;
    CLEANUP(text_wipe) struct text value = { 0 };

    if (!authorization_parse(&authorization, head))
        return false;
    for (size_t i = names->count; i-- > 0;)
        if (!streq(names->items[i], "host") && !fields_find(&head->fields, names->items[i]))
            strings_remove(names, i);
    if (!compute(sigv4, head, host, &authorization, secret))
        return false;
    text_printf(&value, ALGORITHM " Credential=%s, SignedHeaders=", authorization.credential);
    strings_join(&value, names, ";");
    text_printf(&value, ", Signature=%s", sigv4->signature);
    fields_remove(&head->fields, is_authorization, NULL);
    fields_add(&head->fields, "Authorization", value.data);
    return true;
}
