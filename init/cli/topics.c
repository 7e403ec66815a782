#include "init/cli/topics.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "bus/client.h"
#include "init/cli/client.h"
#include "init/cli/page.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/sockets.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"

/* Inside a sandbox init does not answer, and the bus judges us as the app that we are part of. */
static int connect_to_bus(void)
{
    AUTO_NODE struct node *answer = client_try(&(struct query){ .verb = CONTROL_DESCRIBE });
    AUTO_FREE char *booted = node_exact(node_get(answer, "busSocket"));
    AUTO_STRINGS struct strings env = { 0 };

    env_inherit(&env);
    const char *given = berth_read(&env).bus_socket;
    const char *path = booted ? booted : given ? given : BUS_SOCKET;
    int fd = unix_connect(path, SOCK_STREAM);

    if (fd < 0)
        refuse("run this in a container that was booted from a manifest or a policy",
               "cannot reach the bus at %s: %s", path, strerror(-fd));
    return fd;
}

static struct slice slice_of(const char *string)
{
    return (struct slice){ (const uint8_t *)string, strlen(string) };
}

static void must_fit(int result, const char *what)
{
    if (result == -EFBIG || result == -EMSGSIZE)
        refuse("put it in a file, and publish the file's name", "the event is over 8 MiB");
    must_succeed(result, what);
}

/* Returns the connection once the bus has accepted the request. */
static int request(enum frame_kind kind, const char *topic, const char *payload)
{
    struct frame frame = { .kind = kind, .name = slice_of(topic), .payload = slice_of(payload) };

    /* The bus would ignore the frame, and we would wait for ever. */
    if (!slice_is_utf8(frame.name))
        refuse("write it in UTF-8", "the topic is not UTF-8");
    int fd = connect_to_bus();
    must_fit(bus_send(fd, &frame), "send to the bus");
    must_succeed(bus_receive(fd, &frame), "hear from the bus");
    if (frame.kind != FRAME_ACK || !frame.ok)
        refuse(NULL, "the bus refused: %.*s", (int)frame.name.length, frame.name.data);
    frame_release(&frame);
    return fd;
}

/* Strictly so, since a payload that an SDK cannot read ends its reading thread. */
static bool is_json(const struct text *text)
{
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_NODE struct node *tree = node_parse_json(text, &diags);

    for (const char *c = text_string(text), *end = c + text->length; c < end; c++)
        if ((uint8_t)*c < ' ' && *c != '\t' && *c != '\r' && *c != '\n')
            return false;
    return tree && diags.errors == 0 && slice_is_utf8(slice_of(text->data));
}

int mode_publish(const struct invocation *invocation)
{
    const char *given = invocation->operands.items[1];
    AUTO_TEXT struct text payload = { 0 };

    if (streq(given, "-"))
        must_fit(fd_read_all(STDIN_FILENO, FRAME_BODY_MAX, &payload), "read the payload");
    else
        text_puts(&payload, given);
    if (!is_json(&payload)) {
        log_error("quote it for the shell, like '{\"ok\": true}'; Berth's SDKs read nothing else",
                  "the payload is not JSON");
        return EXIT_USAGE;
    }
    close(request(FRAME_PUBLISH, invocation->operands.items[0], payload.data));
    return EXIT_YES;
}

/* The same value on one line of ASCII. Parsing and writing it anew would round its numbers. */
static void flatten(struct text *out, const char *json)
{
    while (*json) {
        AUTO_TEXT struct text quoted = { 0 };
        size_t length = 0;

        while ((uint8_t)json[length] >= 0x7f)
            length++;
        if (length == 0) {
            text_add(out, (uint8_t)*json < ' ' ? " " : json, 1);
            json++;
            continue;
        }
        json_bytes(&(struct json){ .out = &quoted }, NULL, json, length);
        text_add(out, quoted.data + 1, quoted.length - 2);
        json += length;
    }
}

int mode_subscribe(const struct invocation *invocation)
{
    const char *topic = invocation->operands.items[0];
    AUTO_CLOSE int fd = request(FRAME_SUBSCRIBE, topic, "");
    struct frame event;

    log_info("subscribed to \"%s\"", topic);
    while (bus_receive(fd, &event) == 0) {
        AUTO_TEXT struct text payload = { 0 }, line = { 0 };

        text_add(&payload, event.payload.data, event.payload.length);
        frame_release(&event);
        if (is_json(&payload))
            flatten(&line, payload.data);
        else
            json_bytes(&(struct json){ .out = &line }, NULL, payload.data, payload.length);
        print_document(&line);
    }
    refuse(NULL, "the bus has closed the connection");
}
