"""The address that the launcher prints leads to its own socket and to no other program's."""

import socket

import pytest

from lab.process import free_port
from margay_mgmt.stack.listener import Listener


def listen_on_ipv6_loopback(port):
    return socket.create_server(("::1", port), family=socket.AF_INET6)


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "[::]"])
def test_no_other_program_can_answer_for_localhost(host):
    port = free_port()
    listener = Listener(f"{host}:{port}")
    assert listener.url == f"https://localhost:{port}"
    with pytest.raises(OSError, match="Address already in use"):
        listen_on_ipv6_loopback(port)


def test_a_client_that_tries_ipv6_first_is_turned_away_at_once():
    listener = Listener(f"127.0.0.1:{free_port()}")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("::1", listener.socket.getsockname()[1]), timeout=5)


@pytest.mark.parametrize("host", ["127.0.0.2", "[::1]"])
def test_any_other_address_is_printed_as_it_is(host):
    address = f"{host}:{free_port()}"
    assert Listener(address).url == f"https://{address}"


def test_localhost_is_not_printed_while_another_program_answers_for_it(start_stack):
    port = free_port()
    with listen_on_ipv6_loopback(port):
        stack = start_stack(listen=f"127.0.0.1:{port}")
        assert stack.url == f"https://127.0.0.1:{port}"
        assert stack.client().get("/health").is_success
