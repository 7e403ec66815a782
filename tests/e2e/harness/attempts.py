"""Tries a set of acts in one process, and reports "ok" or the errno's name for each."""

import json

# An act is Python, run with these at hand. Each runs on a thread, since some wait out a time limit.
PRELUDE = r"""
import ctypes, errno, fcntl, json, mmap, os, resource, signal, socket, struct, sys, threading
from socket import *

libc = ctypes.CDLL(None, use_errno=True)

def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result

def syscall(*words):
    return checked(libc.syscall(*[ctypes.c_long(w) if isinstance(w, int) else w for w in words]))

def read(path):
    return os.read(os.open(path, os.O_RDONLY), 4096)

def write(path):
    os.write(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), b"x")

def run(*words):
    os.waitpid(os.posix_spawnp(words[0], words, os.environ), 0)

def tcp(host, port, family=AF_INET, protocol=0, prepare=lambda s: None):
    client = socket(family, SOCK_STREAM, protocol)
    prepare(client)
    client.connect((host, port))
    return client

def udp(host, port):
    client = socket(AF_INET, SOCK_DGRAM)
    client.connect((host, port))
    client.send(b"x")

def unix(path):
    socket(AF_UNIX).connect(path)

def listen(port, host="127.0.0.1"):
    server = socket()
    server.bind((host, port))
    server.listen()
    return server

def attempt(name, code):
    try:
        exec(code, dict(globals()))
        results[name] = "ok"
    except OSError as error:
        results[name] = errno.errorcode.get(error.errno, repr(error))
    except BaseException as error:
        results[name] = repr(error)

acts, head_start = json.loads(sys.argv[1])
results = dict.fromkeys(acts)
for item in acts.items():
    thread = threading.Thread(target=attempt, args=item)
    thread.start()
    thread.join(head_start)
for thread in threading.enumerate()[1:]:
    thread.join()
print(json.dumps(results))
"""


class InOrder(dict):
    """Acts of which each must have ended before the next begins."""


def attempts_command(acts):
    """`acts` maps names to code. In a list, each is its own name."""
    named = acts if isinstance(acts, dict) else {code: code for code in acts}
    head_start = None if isinstance(acts, InOrder) else 0.25
    return ["python3", "-S", "-c", PRELUDE, json.dumps([named, head_start])]


def attempt(box, acts, *flags, **options):
    return box.run(*flags, "--", *attempts_command(acts), **options).ok().json()


def attempt_unconfined(box, acts, user=10000, **options):
    """The control: the same acts under the app's uid, with nothing else in their way."""
    return box.plain(*attempts_command(acts), user=user, **options).ok().json()
