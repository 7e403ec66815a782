/* Hosts, requests and ports. Each returns NULL, or how the request is malformed. */
#pragma once

#include "init/explain/answer_builder.h"

const char *answer_host(struct answer *answer, const struct sandbox_view *view, const char *scope);
void answer_github(struct answer *answer, const struct sandbox_view *view, const char *request);
const char *answer_http(struct answer *answer, const struct sandbox_view *view,
                        const char *request);
const char *answer_network(struct answer *answer, const struct sandbox_view *view,
                           const struct capability *request);
