"""A name server on the other host."""

import contextlib
import socket
import struct
import threading

from .network import Network


class NameServer:
    """`records` maps a name to its addresses; `asked` lists the name of each query for IPv4."""

    def __init__(self, box, records, ttl=0):
        self.records, self.ttl, self.asked = records, ttl, []
        self._socket = box.network.outside.bind(53, Network.OUTSIDE, socket.SOCK_DGRAM)
        box.write("/etc/hosts", "")
        settings = f"nameserver {Network.OUTSIDE}\nsearch corp.test\noptions ndots:5\n"
        box.write("/etc/resolv.conf", settings)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while (received := self._socket.recvfrom(512))[0]:
                self._socket.sendto(self._answer(received[0]), received[1])

    def _answer(self, query):
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode())
            at += 1 + length
        name, kind = ".".join(labels), query[at + 2]
        self.asked += [name] * (kind == 1)
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        found = [a for a in self.records.get(name, []) if (":" in a) == (kind != 1)]
        answer = query[:2] + struct.pack(
            "!5H", 0x8180 if name in self.records else 0x8183, 1, len(found), 0, 0
        )
        answer += query[12 : at + 5]
        for address in (socket.inet_pton(family, each) for each in found):
            answer += struct.pack("!3HIH", 0xC00C, kind, 1, self.ttl, len(address)) + address
        return answer
