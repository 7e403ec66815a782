"""The egress broker beside other proxies, which log nothing and filter nothing."""

from functools import partial

from stage import (
    BROKER,
    ORIGIN,
    ORIGIN_ADDRESS,
    USUAL_GRANTS,
    await_listener,
    confined,
    figure,
    peer,
    stage,
)
from table import Line, interleave

TINYPROXY, SQUID = "127.0.0.1:8888", "127.0.0.1:3128"
PROXIES = ("tinyproxy", "squid")


def start_tinyproxy(box):
    settings = "Listen 127.0.0.1\nPort 8888\nTimeout 600\nMaxClients 1024\nLogLevel Critical\n"
    command = [*peer("bin/tinyproxy"), "-d", "-c", box.write("/etc/tinyproxy.conf", settings)]
    return await_listener(box.start_plain(*command), TINYPROXY)


def start_squid(box):
    settings = f"""
        http_port {SQUID}
        http_access allow all
        cache deny all
        access_log none
        cache_log /dev/null
        cache_effective_user nobody
        pid_filename none
        pinger_enable off
        visible_hostname localhost
        mime_table /opt/peers/usr/share/squid/mime.conf
        icon_directory /opt/peers/usr/share/squid/icons
        error_directory /opt/peers/usr/share/squid/errors/templates
        unlinkd_program /opt/peers/usr/lib/squid/unlinkd
        logfile_daemon /opt/peers/usr/lib/squid/log_file_daemon
    """
    command = [*peer("sbin/squid"), "-N", "-f", box.write("/etc/squid.conf", settings)]
    return await_listener(box.start_plain(*command), SQUID)


def measure(mode, count, rounds, *flags):
    with stage() as box:
        box.start_origin()
        box.manifest(*USUAL_GRANTS)
        ours = box.boot(*flags)
        clients = {
            "agent-init": (ours, *confined("tunnels", BROKER, ORIGIN)),
            "tinyproxy": (start_tinyproxy(box), "tunnels", TINYPROXY, ORIGIN),
            "squid": (start_squid(box), "tunnels", SQUID, ORIGIN),
            "no proxy": (ours, "tunnels", ORIGIN_ADDRESS, ORIGIN_ADDRESS),
        }
        runs = {name: partial(figure, *client, mode, count) for name, client in clients.items()}
        return interleave(runs, rounds)


def throughput():
    samples = measure("stream", 500_000_000, 7)
    beside_proxies = {name: samples[name] for name in ("agent-init", *PROXIES)}
    beside_none = {name: samples[name] for name in ("agent-init", "no proxy")}
    yield Line("Tunnel throughput", "GB/s", beside_proxies, PROXIES, at_least=2)
    yield Line("Tunnel throughput", "GB/s", beside_none, ("no proxy",), at_least=0.9)


def tunnels():
    for what, flags in ("", []), (", with `--proxy-only`", ["--proxy-only"]):
        samples = measure("churn", 4000, 7, *flags)
        yield Line(f"New tunnels, 8 clients{what}", "k/s", samples, PROXIES, at_least=2)
