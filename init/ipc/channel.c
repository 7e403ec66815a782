#include "init/ipc/channel.h"

#include "init/os/sockets.h"

bool note_send(enum note_kind kind, size_t app, uint64_t ticket, const char *text)
{
    struct note note = { .kind = kind, .app = (uint32_t)app, .ticket = ticket };

    if (strlen(text) >= sizeof(note.text))
        return false;
    memcpy(note.text, text, strlen(text));
    return message_send(HELPER_CHANNEL, &note, sizeof(note), -1) == 0;
}
