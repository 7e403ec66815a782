#include "init/helpers/broker.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "init/broker/authority.h"
#include "init/broker/broker.h"
#include "init/log/log.h"
#include "init/log/readable.h"
#include "init/log/refuse.h"
#include "init/os/sock_diag.h"

static struct broker *broker;

static const struct broker_config *config_of(const struct helper *helper)
{
    return (const struct broker_config *)helper->config;
}

/* Returns the index of the app that is calling, or -1. */
static int identify(const struct helper *helper, int fd)
{
    uid_t uid;

    if (!config_of(helper)->serves_containers && helper_is_foreign_app(helper, fd))
        return -1;
    if (!config_of(helper)->identifies_callers)
        return 0;
    return sock_diag_peer_owner(fd, &uid) ? helper_find_app(helper->config, uid) : -1;
}

static void adopt_egress(void *helper, int fd)
{
    broker_accept(broker, fd, identify(helper, fd), PORT_EGRESS);
}

static void adopt_github(void *helper, int fd)
{
    broker_accept(broker, fd, identify(helper, fd), PORT_GITHUB);
}

static void adopt_dns(void *unused, int fd)
{
    (void)unused;
    broker_accept_dns(broker, fd);
}

/* Only the pages that hold names take memory. */
static struct address_pool *map_pools(const struct broker_config *config)
{
    size_t size = config->common.app_count * sizeof(struct address_pool);
    AUTO_CLOSE int file = config->direct.pool_file;

    must(ftruncate(file, (off_t)size), "make room for the addresses of names");
    void *pools = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    must(pools == MAP_FAILED ? -1 : 0, "map the addresses of names");
    return pools;
}

static void reconfigure(struct helper *helper)
{
    readable_start_over();
    broker_configure(broker, config_of(helper));
}

static void take_note(const struct note *note)
{
    broker_take_note(broker, note);
}

static void start(struct helper *helper)
{
    AUTO_STRINGS struct strings folders = { 0 };
    struct rlimit files;
    const struct broker_config *config = config_of(helper);

    broker = broker_new(helper->loop, config, &helper->counters->broker,
                        config->direct.is_on ? map_pools(config) : NULL, HELPER_CHANNEL);
    roots_open(config->egress.roots_path, config->egress.github_roots_path);
    authority_adopt(config->ca_key);
    bool sees_owners =
        !config->serves_containers && sock_diag_open() && sock_diag_sees_listener(config->listener);
    must(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
    broker_set_limits(broker, files.rlim_max, sees_owners);
    if (config->identifies_callers && !sees_owners)
        log_error("run modprobe tcp_diag on the host, or use a kernel with CONFIG_INET_DIAG",
                  "the broker cannot ask the kernel which app is calling, so it refuses them all");
    resolver_folders(&folders);
    for (size_t i = 0; i < folders.count; i++)
        helper_allow_path(helper, folders.items[i], FS_READ_FILE);
    helper_listen(helper, config->listener, adopt_egress, helper);
    if (config->github_listener >= 0)
        helper_listen(helper, config->github_listener, adopt_github, helper);
    if (config->direct.is_on && config->direct.dns_listener >= 0)
        helper_listen(helper, config->direct.dns_listener, adopt_dns, NULL);
}

static void stop(void)
{
    connections_record_open(broker);
}

const struct helper_ops broker_helper = {
    .id = HELPER_BROKER,
    .config_coder = broker_config_coder,
    .config_size = sizeof(struct broker_config),
    .handled_net = NET_BIND_TCP,
    .start = start,
    .reconfigure = reconfigure,
    .on_note = take_note,
    .stop = stop,
};
