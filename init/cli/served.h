/* What the operator has changed where --serve-egress runs, for --why and --describe. */
#pragma once

#include "init/explain/view.h"

/* Inside a container whose broker is outside: asks that broker, and warns if it cannot. */
void served_follow_from_container(struct sandbox_view *view);

/* Beside --serve-egress. It changes nothing unless one answers, and serves an app of this name. */
void served_follow_from_host(struct sandbox_view *view);
