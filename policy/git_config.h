/* Reads the syntax of git's configuration files, to learn which other files they name. */
#pragma once

/* `key` is like "core.hookspath": in lower case, and without any subsection. */
typedef void git_setting_fn(const char *key, const char *value, void *context);

/* Calls `found` for each setting that has a value. A line that git would refuse is passed over. */
void git_config_parse(const char *text, git_setting_fn *found, void *context);
