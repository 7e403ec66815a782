#include "init/broker/turns.h"

#define SLICE         0.002
#define WAKES_AT_ONCE 8
#define ROOM_RETRY    0.02

/* What those that wait hold is left out, or they could wait for each other for ever. */
bool turns_have_room(const struct turns *turns)
{
    return turns->budget->memory < turns->budget->memory_max + turns->for_room.memory;
}

static void schedule(struct turns *turns)
{
    bool waits_for_room = !TAILQ_EMPTY(&turns->for_room.waiting);
    bool can_go =
        !TAILQ_EMPTY(&turns->for_time.waiting) || (waits_for_room && turns_have_room(turns));

    ev_timer_stop(turns->loop, &turns->timer);
    ev_timer_set(&turns->timer, can_go ? 0 : ROOM_RETRY, 0);
    if (can_go || waits_for_room)
        ev_timer_start(turns->loop, &turns->timer);
}

void turn_cancel(struct turn *turn)
{
    if (!turn->queue)
        return;
    TAILQ_REMOVE(&turn->queue->waiting, turn, link);
    turn->queue->memory -= turn->memory;
    turn->queue = NULL;
}

static struct turn *wake_first(struct turn_queue *queue)
{
    struct turn *turn = TAILQ_FIRST(&queue->waiting);

    turn_cancel(turn);
    turn->was_woken = true;
    stream_wake(turn->client);
    return turn;
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct turns *turns = watcher->data;

    (void)loop, (void)events;
    for (int i = 0; i < WAKES_AT_ONCE && !TAILQ_EMPTY(&turns->for_time.waiting); i++)
        wake_first(&turns->for_time)->has_time = i == 0; /* The others see what is left. */
    for (int i = 0;
         i < WAKES_AT_ONCE && !TAILQ_EMPTY(&turns->for_room.waiting) && turns_have_room(turns); i++)
        wake_first(&turns->for_room)->has_room = true;
    schedule(turns);
}

void turns_init(struct turns *turns, struct ev_loop *loop, struct budget *budget)
{
    *turns = (struct turns){ .loop = loop, .budget = budget, .timer.data = turns };
    TAILQ_INIT(&turns->for_time.waiting);
    TAILQ_INIT(&turns->for_room.waiting);
    ev_init(&turns->timer, on_timer);
}

void turns_stop(struct turns *turns)
{
    ev_timer_stop(turns->loop, &turns->timer);
}

static void wait_in(struct turn_queue *queue, struct turn *turn, struct turns *turns,
                    struct stream *client, size_t memory)
{
    if (turn->queue)
        return;
    bool is_first = TAILQ_EMPTY(&queue->waiting);
    if (turn->was_woken)
        TAILQ_INSERT_HEAD(&queue->waiting, turn, link);
    else
        TAILQ_INSERT_TAIL(&queue->waiting, turn, link);
    turn->queue = queue;
    turn->client = client;
    turn->memory = memory;
    queue->memory += memory;
    if (is_first)
        schedule(turns);
}

bool turn_take_time(struct turn *turn, struct turns *turns, struct stream *client)
{
    ev_tstamp now = ev_time();

    if (turns->iteration != ev_iteration(turns->loop)) {
        turns->iteration = ev_iteration(turns->loop);
        turns->slice_ends = now + SLICE;
    }
    if (turn->queue || !(turn->has_time || now < turns->slice_ends)) {
        wait_in(&turns->for_time, turn, turns, client, 0);
        return false;
    }
    turn->has_time = turn->was_woken = false;
    return true;
}

bool turn_take_room(struct turn *turn, struct turns *turns, struct stream *client, size_t memory)
{
    turn->has_room |=
        !turn->queue && TAILQ_EMPTY(&turns->for_room.waiting) && turns_have_room(turns);
    if (!turn->has_room)
        wait_in(&turns->for_room, turn, turns, client, memory);
    return turn->has_room;
}
