/* A harness ends a command with SIGKILL, which nobody can act on. So there are two of us: however
 * one ends, the other ends the tree and removes its folder. */
#pragma once

/* Forks, and returns only in the child, which is to be the supervisor. The result is a pipe that
 * closes when the parent dies. `folder` may be NULL, and need not exist yet. */
int keeper_start(const char *folder);
