/* Where one app's new work waits, so that it cannot starve open connections or other apps. Each app
 * has a slice of every turn of the loop for handshakes and verdicts, and starts nothing while its
 * memory is spent. */
#pragma once

#include <sys/queue.h>

#include "init/broker/stream.h"

/* Zero is one that waits for nothing. It lives in what it is for. */
struct turn {
    TAILQ_ENTRY(turn) link;
    struct turn_queue *queue; /* while it waits */
    struct stream *client;
    size_t memory;
    bool has_time, has_room, was_woken;
};

struct turns {
    struct ev_loop *loop;
    struct budget *budget;
    struct turn_queue {
        TAILQ_HEAD(, turn) waiting;
        size_t memory; /* held by those that wait */
    } for_time, for_room;
    unsigned iteration;
    ev_tstamp slice_ends;
    ev_timer timer;
};

void turns_init(struct turns *turns, struct ev_loop *loop, struct budget *budget);
void turns_stop(struct turns *turns); /* once none waits */
bool turns_have_room(const struct turns *turns);

/* Each returns whether to go ahead. If not, `client` is woken when it is worth asking again. Time
 * is for one step, and room for good. `memory` is what the caller holds while it waits. */
bool turn_take_time(struct turn *turn, struct turns *turns, struct stream *client);
bool turn_take_room(struct turn *turn, struct turns *turns, struct stream *client, size_t memory);
void turn_cancel(struct turn *turn);
