/* Files and programs. The kernel asks both Landlock and the file's permissions, and so do we. */
#pragma once

#include "init/explain/answer_builder.h"

void answer_path(struct answer *answer, const struct sandbox_view *view, const char *path,
                 enum access access);
void answer_program(struct answer *answer, const struct sandbox_view *view, const char *name);
