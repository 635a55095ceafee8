"""What the ports promise, whatever their clients do."""

import json
import socket
from contextlib import ExitStack
from threading import Event
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from cldarknet.serve.broadcast import JSON_ARRAY, Broadcast
from tests.support.serving import wait_for

REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


def connect(server, request=REQUEST):
    client = socket.create_connection(server.socket.getsockname())
    client.sendall(request)
    return client


def test_a_client_that_reads_nothing_is_dropped():
    with Broadcast("127.0.0.1", 0, JSON_ARRAY, patience=0.1) as server, connect(server):
        wait_for(lambda: server.audience)
        server.publish(lambda: bytes(2**25))
        wait_for(lambda: not server.audience)


def test_a_client_that_lags_gets_the_last_thousand():
    is_writing = Event()

    def more_than_a_socket_holds():
        is_writing.set()
        return b" " * 2**25 + b"-1"

    with Broadcast("127.0.0.1", 0, JSON_ARRAY) as server, urlopen(f"{server.url}/any") as answer:
        server.publish(more_than_a_socket_holds)
        assert is_writing.wait(20)
        for number in range(1500):
            server.publish(lambda number=number: b"%d" % number)
        text = b""
        while not text.endswith(b"1499"):
            text = (text + answer.read1(2**20)).strip()
    assert json.loads(text.replace(b" ", b"") + b"]") == [-1, *range(500, 1500)]


def test_a_port_serves_64_at_a_time():
    with Broadcast("127.0.0.1", 0, JSON_ARRAY) as server, ExitStack() as stack:
        clients = [stack.enter_context(connect(server)) for _ in range(64)]
        wait_for(lambda: server.audience == 64)
        with pytest.raises(HTTPError, match="503") as refusal:
            urlopen(server.url)
        refusal.value.close()
        clients[0].close()
        wait_for(lambda: server.audience == 63)


def test_a_bad_request_and_a_silent_client_disturb_nothing(caplog, capsys):
    with ExitStack() as stack:
        with Broadcast("127.0.0.1", 0, JSON_ARRAY) as server:
            stack.enter_context(connect(server, b""))
            assert b" 400 " in stack.enter_context(connect(server, b"hello\r\n\r\n")).recv(100)
            answer = stack.enter_context(urlopen(server.url))
            server.publish(lambda: b"1")
        assert json.load(answer) == [1]
    assert (caplog.text, capsys.readouterr().err) == ("", "")
