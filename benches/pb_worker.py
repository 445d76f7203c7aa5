"""A worker that speaks just enough PB to sign in and to pretend that it runs shell commands."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Callable
from typing import Any

HEAD = re.compile(rb"[\x00-\x7f]*[\x80-\xff]")

# Given the command's environment, yields its output.
Command = Callable[[dict[str, str]], AsyncIterator[bytes]]


def encode(item: Any) -> bytes:
    if isinstance(item, str):
        return encode([b"unicode", item.encode()])
    if isinstance(item, dict):
        return encode([b"dictionary", *map(list, item.items())])
    number, head = item if isinstance(item, int) else len(item), bytearray()
    while number or not head:
        head.append(number & 127)
        number >>= 7
    if isinstance(item, int):
        return bytes(head) + b"\x81"
    return bytes(head) + (
        b"\x82" + item if isinstance(item, bytes) else b"\x80" + b"".join(map(encode, item))
    )


def decode(data: bytes, at: int) -> tuple[Any, int]:
    """An item and where it ends. Raises EOFError if it is not all there."""
    head = HEAD.match(data, at)
    if not head:
        raise EOFError
    number = sum(digit << 7 * place for place, digit in enumerate(head[0][:-1]))
    kind, at = head[0][-1], head.end()
    if kind == 0x80:
        items = []
        for _ in range(number):
            item, at = decode(data, at)
            items.append(item)
        return items, at
    end = at + (number if kind == 0x82 else 0)
    if end > len(data):
        raise EOFError
    return data[at:end] if kind == 0x82 else number, end


class Worker:
    def __init__(self, writer: asyncio.StreamWriter, command: Command) -> None:
        self.writer, self.command, self.requests = writer, command, 0
        self.running: set[asyncio.Task[None]] = set()

    def call(self, target: int | bytes, method: bytes, *arguments: Any) -> None:
        self.requests += 1
        self.writer.write(encode([b"message", self.requests, target, method, 1, [b"tuple", *arguments], {}]))

    async def perform(self, callback: int, environment: dict[str, str]) -> None:
        async for output in self.command(environment):
            self.call(callback, b"update", [b"list", [b"list", {"stdout": [b"unicode", output]}, 0]])
        self.call(callback, b"update", [b"list", [b"list", {"rc": 0}, 0]])
        self.call(callback, b"complete", [b"None"])

    def answer(self, method: bytes, arguments: list[Any]) -> Any:
        if method == b"getWorkerInfo":
            return {"system": "posix", "host": "simulated", "version": "simulated"}
        if method == b"setBuilderList":
            return {pair[1][1].decode(): [b"remote", 2] for pair in arguments[0][1:]}
        if method == b"startCommand":
            pairs = next(value for key, value in arguments[3][1:] if key[1] == b"env")[1:]
            environment = {key[1].decode(): value[-1].decode() for key, value in pairs}
            task = asyncio.create_task(self.perform(arguments[0][1], environment))
            self.running.add(task)
            task.add_done_callback(self.running.discard)
        return [b"None"]


async def work(port: int, name: str, password: str, command: Command) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    worker, data = Worker(writer, command), b""
    writer.write(encode(b"pb") + encode([b"version", 6]))
    worker.call(b"root", b"login", name)
    while more := await reader.read(1 << 16):
        data, at = data + more, 0
        while True:
            try:
                message, at = decode(data, at)
            except EOFError:
                data = data[at:]
                break
            if message[:2] == [b"answer", 1]:
                _, challenge, (_, challenger) = message[2]
                digest = hashlib.md5(hashlib.md5(password.encode()).digest() + challenge).digest()
                worker.call(challenger, b"respond", digest, [b"remote", 1])
            elif message[0] == b"message":
                writer.write(encode([b"answer", message[1], worker.answer(message[3], message[5][1:])]))
