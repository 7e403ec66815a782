/* Control messages: the request that init reads, and the boundary that its reply carries. */
#include "init/supervisor/control.h"

#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

static void check_request(const uint8_t *data, size_t size)
{
    struct control_request request;

    memset(&request, 0xff, sizeof(request));
    memcpy(&request, data, smaller(size, sizeof(request)));
    if (control_request_valid(&request, size))
        HOLDS(size == sizeof(request) && request.verb < CONTROL_VERB_COUNT &&
              strnlen(request.app, sizeof(request.app)) < sizeof(request.app));
}

/* The product keeps a boundary until it exits. */
static void free_boundary(struct boundary *boundary)
{
    for (size_t i = 0; i < boundary->grant_count; i++) {
        free(boundary->grants[i].path);
        free(boundary->grants[i].real);
        free(boundary->grants[i].reason);
    }
    for (size_t i = 0; i < boundary->hidden_count; i++) {
        free(boundary->hidden[i].path);
        free(boundary->hidden[i].witness);
    }
    policy_free(boundary->policy);
    strings_free(&boundary->writable);
    ports_free(&boundary->connect_ports);
    ports_free(&boundary->bind_ports);
    free(boundary->identity.groups);
    free(boundary->folder);
    free(boundary->grants);
    free(boundary->hidden);
    free((char *)boundary->guard_fault);
}

static bool pass_on(struct text *out, const struct text *message)
{
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_NODE struct node *tree = node_parse_json(message, &diags);
    struct boundary boundary;
    bool whole = boundary_import(&boundary, tree);

    if (whole)
        boundary_export(&(struct json){ .out = out }, NULL, &boundary);
    free_boundary(&boundary);
    return whole;
}

void fuzz_control(const uint8_t *data, size_t size)
{
    AUTO_TEXT struct text message = { 0 }, first = { 0 }, second = { 0 }, third = { 0 };

    check_request(data, size);
    text_add(&message, data, size);
    if (!pass_on(&first, &message))
        return;

    /* The first passes mend bad UTF-8 and round numbers. What we wrote then stays as it is. */
    if (pass_on(&second, &first))
        HOLDS(pass_on(&third, &second) && same_text(&second, &third));
}
