"""A name server on the other host."""

import contextlib
import socket
import struct
import threading

from .network import Network

A, AAAA = 1, 28
SERVFAIL, NXDOMAIN, REFUSED = 2, 3, 5
UDP_MAX = 512


class NameServer:
    """`records` maps a name to its addresses, or to an error code.

    `asked` lists the name of each query for IPv4, and `asked_by_tcp` those that came by TCP. One
    that is sent again, for want of an answer, counts once.
    Queries of the kinds in `dropped` get no answer, and none gets one while `is_open` is clear.
    """

    def __init__(self, box, records, ttl=0, address=Network.OUTSIDE):
        self.records, self.ttl, self.asked, self.asked_by_tcp = records, ttl, [], []
        self.dropped, self.is_open, self._seen = set(), threading.Event(), set()
        self.is_open.set()
        self._socket = box.network.outside.bind(53, address, socket.SOCK_DGRAM)
        box.network.outside.serve(53, self._serve_stream, address)
        self.settings = f"nameserver {address}\nsearch corp.test\noptions ndots:5\n"
        if address == Network.OUTSIDE:
            box.write("/etc/hosts", "")
            box.write("/etc/resolv.conf", self.settings)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while (received := self._socket.recvfrom(UDP_MAX))[0]:
                if answer := self._answer(received[0], by_tcp=False):
                    self._socket.sendto(answer, received[1])

    def _serve_stream(self, connection):
        with connection.makefile("rb") as reader:
            while length := reader.read(2):
                if answer := self._answer(reader.read(int.from_bytes(length)), by_tcp=True):
                    connection.sendall(len(answer).to_bytes(2) + answer)

    def _answer(self, query, by_tcp):
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode())
            at += 1 + length
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3])
        if kind == A and (key := (query[:2], name, by_tcp)) not in self._seen:
            self._seen.add(key)
            self.asked.append(name)
            self.asked_by_tcp += [name] * by_tcp
        if kind in self.dropped or not self.is_open.wait(60):
            return None

        known = self.records.get(name, NXDOMAIN)
        code, addresses = (known, []) if isinstance(known, int) else (0, known)
        family = socket.AF_INET if kind == A else socket.AF_INET6
        found = [
            socket.inet_pton(family, a) for a in addresses if kind == (AAAA if ":" in a else A)
        ]
        question = query[12 : at + 5]
        body = b"".join(struct.pack("!3HIH", 0xC00C, kind, 1, self.ttl, len(a)) + a for a in found)
        if not by_tcp and 12 + len(question) + len(body) > UDP_MAX:
            return query[:2] + struct.pack("!5H", 0x8380, 1, 0, 0, 0) + question
        return query[:2] + struct.pack("!5H", 0x8180 | code, 1, len(found), 0, 0) + question + body
