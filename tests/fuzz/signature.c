/* What the credential filters read in a request. The input is its target and its fields, a line
 * each. Whatever can be signed verifies, and only with that secret. */
#include "init/broker/sigv4.h"
#include "policy/stand_in_mark.h"
#include "tests/fuzz/fuzz.h"

static void check_marks(const char *text)
{
    for (const char *mark; (mark = stand_in_find_mark(text)); text = mark + STAND_IN_MARK_LENGTH) {
        AUTO_FREE char *again = xstrndup(mark, STAND_IN_MARK_LENGTH);

        stand_in_mark(again, STAND_IN_MARK_LENGTH);
        HOLDS(strlen(again) == STAND_IN_MARK_LENGTH && starts_with(mark, again));
    }
}

void fuzz_signature(const uint8_t *data, size_t size)
{
    AUTO_FREE char *input = xstrndup((const char *)data, size);
    AUTO_STRINGS struct strings lines = { 0 };
    CLEANUP(head_free) struct head head = { 0 };
    struct sigv4 sigv4 = { 0 };

    check_marks(input);
    strings_split(&lines, input, "\n");
    if (lines.count == 0)
        return;
    text_puts(&head.method, "POST");
    text_puts(&head.target, lines.items[0]);
    for (size_t i = 1; i < lines.count; i++) {
        char *value = lines.items[i];
        const char *name = strsep(&value, ":");

        fields_add(&head.fields, name, value ? value : "");
    }
    HOLDS(!sigv4_verify(&sigv4, &head, "a.test", "secret"));
    if (!sigv4_sign(&sigv4, &head, "a.test", "secret") ||
        strstr(fields_find(&head.fields, "Authorization"), "authorization"))
        return; /* No signature can cover itself. */
    HOLDS(sigv4_verify(&sigv4, &head, "a.test", "secret"));
    HOLDS(!sigv4_verify(&sigv4, &head, "a.test", "another"));
    HOLDS(!sigv4_verify(&sigv4, &head, "b.test", "secret"));
}
