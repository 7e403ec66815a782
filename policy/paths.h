/* Where things lie in a container, and the names that those places are made of. */
#pragma once

#include <stdbool.h>

#define MANIFEST_FILE "berth.yml"
#define POLICY_FILE   ".berth/capability-policy.json"

#define RUN_FOLDER         "/run/berth"
#define SPARE_STATE_FOLDER "/tmp/.agent-init" /* where /run is read-only */
#define GITHUB_CA_DIR      RUN_FOLDER "/" GITHUB_BROKER_NAME
#define BUS_SOCKET         "/tmp/berth-context-bus.sock"
#define SEMANTIC_FS_SOCKET "/tmp/berth-semantic-fs.sock"
#define MESH_SOCKET        "/tmp/berth-mesh.sock"
#define RPC_SOCKET         "rpc.sock" /* in the run folder of an app, and in each folder for a peer */
#define DISPLAY_SOCKETS    "/tmp/.X11-unix"
#define SOCKET_PATH_MAX    107 /* the kernel's limit */

/* No app may have these names: each is a folder in RUN_FOLDER, or part of a helper's user name. */
#define INIT_NAME          "agent-init"
#define BUS_NAME           "context-bus"
#define BROKER_NAME        "egress-broker"
#define GITHUB_BROKER_NAME "github-api-broker"
#define RELAY_NAME         "port-relay"

/* An app's own folders. The caller frees the result. */
char *path_of_scratch(const char *app);
char *path_of_run(const char *app);
char *path_of_peers(const char *app);
char *path_of_peer(const char *app, const char *caller);    /* where `app` listens for `caller` */
bool path_is_own_folder(const char *path, const char *app); /* the first two */

/* Whether a manifest may name the path: /workspace, /context, /tmp, /app, or below one. */
bool path_is_declarable(const char *path);
bool path_is_in_node_modules(const char *path); /* Such a write path is never created. */
