/* The broker's decisions, in the order in which a connection meets them: its host, its request, any
 * rule on either, and the addresses that the host turns out to have.
 *
 * Each function leaves the session in its next phase, except that a passes_...() which returns true
 * has left it as it was. */
#pragma once

#include "init/broker/broker.h"
#include "policy/decide.h"

/* judge_host.c */
void judge_tunnel(struct session *session);
void judge_bad_host(struct session *session, const char *fault);
enum gate judge_hello(struct tunnel *tunnel, const struct text *first_bytes);
bool passes_host(struct session *session);
void deny_host(struct session *session, const char *reason); /* NULL if it is not granted */
void deny_dedicated_host(struct session *session);
void open_tunnel(struct session *session);
void go_inside(struct session *session);

/* judge_request.c */
void judge_request(struct session *session);
void judge_path(struct session *session);
void deny_request(struct session *session, const char *reason);
void admit_request(struct session *session);
char *describe_request(const struct session *session); /* "METHOD host/target", to be freed */

/* judge_rule.c */
bool passes_rule(struct session *session, struct verdict verdict);
void judge_answer(struct session *session);
void question_take_answer(const struct note *note);
void question_close(struct session *session); /* as it leaves PHASE_ASKING */

/* judge_route.c */
void connect_onward(struct session *session);
void judge_dial(struct session *session, enum dial_status status);
