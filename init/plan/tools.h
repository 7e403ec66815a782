/* Tables of the caches, credential stores and needs of particular tools.
 *
 * A list in a string is separated by spaces. A path may start with ~ for the home folder, or with
 * $NAME for the folder of a row of tool_folders. Each table ends with a row of zeros. */
#pragma once

#include "policy/util/lists.h"

/* How to tell that a command may use a tool. With neither list, every command may. */
struct signs {
    const char *programs; /* patterns; the command runs one */
    const char *files;    /* one is in the current folder, or above it */
};

enum moving {
    MOVES_NEVER, /* It is here for the rows that lie in it. */
    MOVES_ALWAYS,
    MOVES_IF_SET,       /* Otherwise it lies in a folder that moves. */
    MOVES_FOR_SETTINGS, /* to where the copies of the stores' settings are, if there are any */
    MOVES_TO_DOWNLOAD,  /* Until then the user's own serves, read-only. */
};

/* A folder that a tool writes in. A command gets a private one, unless the user's is granted. */
struct tool_folder {
    const char *variable;
    const char *usual; /* where it is when the variable is unset */
    enum moving moves;
    struct signs signs;

    /* Set in place of `variable`. {new} is the folder to use and {old} the user's. += appends. */
    const char *assignments[2];

    /* What the user installed there, as patterns. The private folder gets links or copies. */
    const char *linked, *copied;
    const char *linked_unless_above; /* The tool finds these by itself above the current folder. */
    const char *downloads;           /* linked too, but they are many: only with `download_signs` */
    struct signs download_signs;

    /* A download is possible if `host` is granted, or a host that these name. */
    const char *host, *source_files, *source_variables;

    /* A file of the project that has the folder's path. The tool will not work with another. */
    const char *record;
};

/* A file or folder of credentials, which is hidden. */
struct tool_store {
    const char *path;   /* within the home folder */
    const char *public; /* patterns for the files there that are no secret */
    bool serves_agent;  /* --with ssh-agent shows those. */

    /* For key=value settings beside the tokens: the command gets a copy with `harmless_keys`. */
    const char *variables, *harmless_keys;
};

enum need {
    NEEDS_DEBUG = 1,
    NEEDS_IPC,
    NEEDS_SHARED_MEMORY, /* perhaps: it is watched for that */
    NEEDS_TERMINALS,
    NEEDS_TMP, /* /tmp itself, whatever TMPDIR says */
    NEEDS_AGENT,
    NEEDS_REPOSITORY,
};

struct tool_need {
    const char *programs;
    enum need need;
    int lowest_exit_code; /* Below it, the program's failures have other causes. */
};

extern const struct tool_folder tool_folders[];
extern const struct tool_store tool_stores[];
extern const struct tool_need tool_needs[];

/* How tools that ignore TMPDIR are told of it, in the form of `assignments`. Ends with NULL. */
extern const char *const tool_temporary_assignments[];

/* What is set for a command in a user namespace. */
extern const char tool_namespace_assignment[];

/* Whether the command runs one of `programs`, by itself or in the script of `sh -c`. A guess. */
bool command_names(const struct strings *command, const char *programs);
bool command_needs(const struct strings *command, enum need need);

/* The caller frees the result, which is NULL if the path needs a home folder and `env` has none. */
char *tool_path(const char *path, const struct strings *env);
char *tool_folder_path(const struct tool_folder *row, const struct strings *env);

/* Carries out one assignment in `env`, unless `named` has its variable. */
void tool_assign(struct strings *env, const char *assignment, const char *new, const char *old,
                 const struct strings *named);
