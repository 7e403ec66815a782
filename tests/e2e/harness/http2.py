"""One end of an HTTP/2 connection, the app's or the origin's, played by the test."""

import collections
import ssl
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events

from .broker import API


@dataclass
class Stream:
    id: int
    head: dict | None = None
    interim: list = field(default_factory=list)
    body: bytes = b""
    trailers: dict | None = None
    has_ended: bool = False
    reset: int | None = None

    @property
    def status(self):
        return int(self.head[":status"])

    @property
    def is_over(self):
        return self.has_ended or self.reset is not None


class Peer:
    """It checks nothing that it sends, so that a test can send what no client would."""

    def __init__(self, connection, is_client):
        assert connection.selected_alpn_protocol() == "h2"
        lenient = {"validate_outbound_headers": False, "normalize_outbound_headers": False}
        config = h2.config.H2Configuration(is_client, "latin-1", **lenient)
        self.socket, self.h2 = connection, h2.connection.H2Connection(config)
        self.streams, self.arrivals, self.goaway, self.stalled = (
            {},
            collections.deque(),
            None,
            set(),
        )
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def until(self, condition):
        while not condition():
            data = self.socket.recv(1 << 16)
            assert data, "the connection ended"
            for event in self.h2.receive_data(data):
                self._take(event)
            if self.goaway is None:
                self.flush()

    def _take(self, event):
        stream = self.streams.get(getattr(event, "stream_id", None))
        match event:
            case h2.events.RequestReceived():
                self.streams[event.stream_id] = Stream(event.stream_id, dict(event.headers))
                self.arrivals.append(self.streams[event.stream_id])
            case h2.events.InformationalResponseReceived():
                stream.interim.append(dict(event.headers))
            case h2.events.ResponseReceived():
                stream.head = dict(event.headers)
            case h2.events.TrailersReceived():
                stream.trailers = dict(event.headers)
            case h2.events.DataReceived():
                stream.body += event.data
                if stream.id not in self.stalled:
                    self.h2.acknowledge_received_data(event.flow_controlled_length, stream.id)
            case h2.events.StreamEnded():
                stream.has_ended = True
            case h2.events.StreamReset():
                stream.reset = event.error_code
            case h2.events.ConnectionTerminated():
                self.goaway = event.error_code

    def ask(self, path="/", *fields, method="GET", authority=API, end=True):
        stream = Stream(self.h2.get_next_available_stream_id())
        self.streams[stream.id] = stream
        head = {":method": method, ":scheme": "https", ":authority": authority, ":path": path}
        self.h2.send_headers(stream.id, [*head.items(), *fields], end_stream=end)
        self.flush()
        return stream

    def finish(self, stream):
        self.until(lambda: stream.is_over)
        return stream

    def request(self, *arguments, **options):
        return self.finish(self.ask(*arguments, **options))

    def accept(self):
        self.until(lambda: self.arrivals)
        return self.arrivals.popleft()

    def fields(self, stream, *fields, end=False):
        self.h2.send_headers(stream.id, fields, end_stream=end)
        self.flush()

    def send(self, stream, body, end=False):
        for at in range(0, len(body), 16384):
            self.until(lambda: self.h2.local_flow_control_window(stream.id) >= 16384)
            self.h2.send_data(stream.id, body[at : at + 16384])
            self.flush()
        if end:
            self.h2.end_stream(stream.id)
            self.flush()

    def reply(self, stream, body=b"", *fields):
        self.fields(stream, (":status", "200"), *fields)
        self.send(stream, body, end=True)

    def cancel(self, stream, code=8):
        self.h2.reset_stream(stream.id, code)
        self.flush()


def client(lab, **options):
    context = ssl.create_default_context(cafile=lab.box.path(lab.env["SSL_CERT_FILE"]))
    context.set_alpn_protocols(["h2"])
    plain = lab.tunnel(API, **options).socket
    return Peer(context.wrap_socket(plain, server_hostname=API), is_client=True)


def listen(lab):
    """Returns accept(), for an origin that speaks only HTTP/2."""
    accept, context = lab.listen(443), lab.authority.server(API)
    context.set_alpn_protocols(["h2"])
    return lambda: Peer(context.wrap_socket(accept().socket, server_side=True), is_client=False)
