/* Control messages: the request that init reads, and the boundary that its reply carries. */
#include "init/ipc/control.h"

#include "init/confine/boundary_json.h"
#include "policy/util/node_json.h"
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

static bool pass_on(struct text *out, const struct text *message)
{
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_NODE struct node *tree = node_parse_json(message, &diags);
    struct boundary boundary = { 0 };
    bool whole = !codec_read(tree, boundary_coder, &boundary);

    if (whole)
        codec_write(&(struct json){ .out = out }, NULL, boundary_coder, &boundary);
    codec_free(boundary_coder, &boundary);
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
