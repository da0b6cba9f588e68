"""An MCP server without an SDK, which starts fast and misbehaves on request. As a script it speaks stdio.

It reads `script.json` in its folder at each request, and adds what it receives to `journal`. A call's argument `do`
names a method of `Acts`.
"""

import json
import os
import queue
import signal
import sys
import threading
import time

STATELESS = "2026-07-28"
ANY = {"type": "object"}
TOOLS = [
    {"name": "write", "inputSchema": ANY},
    {"name": "read", "inputSchema": ANY, "annotations": {"readOnlyHint": True}},
]
LISTS = {
    "tools/list": ("tools", TOOLS),
    "prompts/list": ("prompts", [{"name": "greet"}]),
    "resources/list": ("resources", []),
    "resources/templates/list": ("resourceTemplates", []),
}
CAPABILITIES = {"tools": {"listChanged": True}, "prompts": {}, "resources": {}}
FORM = {"message": "Go on?", "requestedSchema": {"type": "object", "properties": {}}}
HANG_SECONDS = 30
PING_SECONDS = 5


class Exchange:
    """One message. A transport gives it `send`, `drop` and `refuse`, and the session in which it came."""

    session = ""

    def __init__(self, text):
        self.text, self.message = text, json.loads(text)
        self.id, self.method = self.message.get("id"), self.message.get("method")
        self.params = self.message.get("params") or {}
        self.headers = {}

    def answer(self, result, request_id=None):
        """`result` may be JSON text."""
        result = result if isinstance(result, str) else json.dumps(result)
        self.send(f'{{"jsonrpc":"2.0","id":{json.dumps(request_id or self.id)},"result":{result}}}')

    def aside(self, message):
        """On the way that belongs to no request."""
        self.send(message)

    def say(self, text, request_id=None, **more):
        self.answer({"content": [{"type": "text", "text": text}], **more}, request_id)

    def error(self, code, message):
        return json.dumps({"jsonrpc": "2.0", "id": self.id, "error": {"code": code, "message": message}})


def notification(method, **params):
    return json.dumps({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})


def question(request_id, method="elicitation/create"):
    params = {"params": FORM} if method == "elicitation/create" else {}
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, **params})


class Acts:
    def __init__(self, exchange, server):
        self.to, self.server = exchange, server

    def whoami(self, **_):
        self.to.say(self.to.session)

    def result(self, text):
        self.to.answer(text)

    def large(self, size, id_last=False):
        """TypeScript's SDK writes the id last."""
        if not id_last:
            return self.to.say("x" * size)
        result = {"content": [{"type": "text", "text": "x" * size}], "_meta": {"id": 1}}
        self.to.send(json.dumps({"result": result, "jsonrpc": "2.0", "id": self.to.id}))

    def rows(self, count):
        self.to.answer({"content": [], "structuredContent": [1.5] * count})

    def hang(self, **_):
        self.server.released.wait(HANG_SECONDS)

    def gate(self, name):
        """Answers when the test has made that file."""
        if self._wait_for_file(name):
            self.to.say(name)

    def _wait_for_file(self, name):
        for _ in range(HANG_SECONDS * 100):
            if os.path.exists(f"{self.server.folder}/{name}"):  # noqa: PTH110
                return True
            time.sleep(0.01)
        return False

    def emit(self, messages):
        """Says these apart from any request, as it might about an earlier call, and waits for the answers."""
        for message in messages:
            if request_id := json.loads(message).get("id"):
                self.server.answer_to(request_id, lambda text=message: self.to.aside(text))
            else:
                self.to.aside(message)
        self.to.say("done")

    def confirm(self, after=".", **_):
        """Asks in the way of its era. It takes an answer only from the process and the credential that it asked."""
        self._wait_for_file(after)
        asked = f"{self.to.session} {self.to.headers.get('X-Key') or os.environ.get('KEY')}"
        if "io.modelcontextprotocol/protocolVersion" not in self.to.params.get("_meta", {}):
            request_id = f"about-{self.to.id}"
            answer = self.server.answer_to(request_id, lambda: self.to.send(question(request_id)))
            self.to.say(f"{answer['result']['action']} by {asked}" if "result" in answer else json.dumps(answer))
        elif "requestState" not in self.to.params:
            requests = {"go": {"method": "elicitation/create", "params": FORM}}
            self.to.answer({"resultType": "input_required", "inputRequests": requests, "requestState": asked})
        elif self.to.params["requestState"] == asked:
            self.to.say(f"{self.to.params['inputResponses']['go']['action']} by {asked}")
        else:
            self.to.send(self.to.error(-32602, "Invalid requestState"))

    def hang_once_confirmed(self):
        request_id = f"about-{self.to.id}"
        self.server.answer_to(request_id, lambda: self.to.send(question(request_id)))
        self.hang()

    def ask_and_answer(self, size, **_):
        """Ends the call without waiting for the answer to its own question."""
        asking = question(f"about-{self.to.id}").replace("Go on?", "?" * size)
        self.to.send(asking, json.dumps({"jsonrpc": "2.0", "id": self.to.id, "result": {"content": []}}))

    def browse(self):
        """As @playwright/mcp does, it pings on the session's GET stream, and ends a session that does not answer."""
        request_id = f"ping-{self.to.id}"
        answer = self.server.answer_to(request_id, lambda: self.to.aside(question(request_id, "ping")), PING_SECONDS)
        if "result" not in answer:
            self.to.front.sessions.discard(self.to.session)
        self.to.say(self.to.session)

    def die(self, **_):
        self.to.drop()

    def refuse(self, status, words, as_answer=False):
        self.to.refuse(status, self.to.error(-32000, words) if as_answer else words)

    def wrong_id(self):
        self.to.say("meant for another", self.to.id + 1)

    def twice(self):
        self.to.say("first")
        self.to.say("second")

    def fail(self, data):
        error = {"code": -32603, "message": "failed", "data": data}
        self.to.send(json.dumps({"jsonrpc": "2.0", "id": self.to.id, "error": error}))

    def progress(self, count, pause=0):
        token = self.to.params["_meta"]["progressToken"]
        steps = [notification("progress", progressToken=token, progress=step) for step in range(count)]
        for batch in [[step] for step in steps] if pause else [steps]:
            time.sleep(pause)
            self.to.send(*batch)
        self.to.say("done")

    def quote(self, way):
        words = f"refused {self.to.headers.get('Authorization') or os.environ['API_TOKEN']} in {self.to.session}"
        if way == "status":
            self.to.refuse(403, words)
        elif way == "error":
            self.to.send(self.to.error(-32603, words))
        else:
            self.to.say(words, isError=True)

    def environment(self):
        files = [os.path.realpath(path) for fd in range(256) if os.path.exists(path := f"/proc/self/fd/{fd}")]  # noqa: PTH110
        self.to.say(json.dumps({"environment": dict(os.environ), "files": files, "arguments": sys.argv[2:]}))

    def print(self, stream, text, times=1, then="done"):
        with _WRITING:
            file = getattr(sys, stream).buffer
            file.write(text.encode("latin-1") * times)
            file.flush()
        self.to.say(then)

    def changed(self):
        self.server.announce(notification("tools/list_changed"))
        self.to.say("done")

    def deafen(self):
        self.server.is_deaf = True

    def deafen_after_answering(self):
        self.server.is_deaf = True
        self.whoami()

    def linger(self, own_group=False):
        """Leaves a child. From now on neither ends by itself or on SIGTERM, until the test has long been over."""
        self.server.lingers = True
        if (child := os.fork()) == 0:
            if own_group:
                os.setsid()
            time.sleep(HANG_SECONDS)
            os._exit(0)
        self.to.say(str(child))


class Server:
    def __init__(self, folder, announce):
        self.folder, self.announce = folder, announce
        self.released = threading.Event()
        self.is_deaf = self.lingers = False
        self._answers = {}

    @property
    def script(self):
        with open(f"{self.folder}/script.json", encoding="utf-8") as file:  # noqa: PTH123
            return json.load(file)

    def note(self, method, session, **facts):
        with open(f"{self.folder}/journal", "ab", buffering=0) as file:  # noqa: PTH123
            file.write(json.dumps({"method": method, "session": session, **facts}).encode() + b"\n")

    def answer_to(self, request_id, ask, seconds=HANG_SECONDS):
        """The client's response, which is empty if none has come."""
        answers = self._answers[request_id] = queue.Queue()
        ask()
        try:
            return answers.get(timeout=seconds)
        except queue.Empty:
            return {}

    def take(self, to):
        self.note(to.method, to.session, id=to.id, params=to.params, text=to.text, headers=to.headers)
        if to.method is None and to.id in self._answers:
            self._answers[to.id].put(to.message)
        if to.id is None or to.method is None or self.is_deaf:
            return
        script, hello = self.script, {"capabilities": CAPABILITIES, "serverInfo": {"name": "raw", "version": "1"}}
        hello |= script.get("hello", {})
        if to.method == "server/discover" and script.get("stateless"):
            to.answer({"supportedVersions": [STATELESS], **hello})
        elif to.method == "initialize":
            to.answer({"protocolVersion": "2025-11-25", **hello})
        elif to.method in ("ping", "resources/subscribe"):
            to.answer({})
        elif to.method == "subscriptions/listen":
            to.listen()
        elif to.method in LISTS:
            self._list(to, script)
        elif to.method == "prompts/get":
            to.answer({"messages": []})
        elif to.method == "tools/call":
            arguments = dict(to.params["arguments"])
            getattr(Acts(to, self), arguments.pop("do", "whoami"))(**arguments)
        else:
            to.send(to.error(-32601, "Method not found"))

    def _list(self, to, script):
        if by_cursor := script.get("byCursor"):
            return self._scripted_page(to, by_cursor[to.params.get("cursor", "first")])
        (member, entries), page = LISTS[to.method], int(to.params.get("cursor", 0))
        entries, pages = script.get(member, entries), script.get("pages") if member == "tools" else None
        if pages == "hang":
            self.released.wait(HANG_SECONDS)
        elif pages == "refused":
            to.send(to.error(-32603, f"no list for {to.headers.get('Authorization') or os.environ['API_TOKEN']}"))
        elif pages == "single":
            more = {"nextCursor": str(page + 1)} if page + 1 < len(entries) else {}
            to.answer({member: [entries[page]], **more})
        elif pages:
            to.answer({member: [{"name": f"tool{page}", "inputSchema": ANY}], "nextCursor": str(page + 1)})
        else:
            to.answer(f'{{"{member}":{entries if isinstance(entries, str) else json.dumps(entries)}}}')

    def _scripted_page(self, to, page):
        """`page` is an error code, or the name of its one entry and the next cursor."""
        if isinstance(page, int):
            return to.send(to.error(page, "bad cursor"))
        name, cursor = page
        entry = {
            "tools": {"inputSchema": ANY},
            "resources": {"uri": f"raw://{self.folder}/{name}"},
            "resourceTemplates": {"uriTemplate": f"raw://{self.folder}/{name}/{{id}}"},
        }.get(member := LISTS[to.method][0], {})
        to.answer({member: [{"name": name, **entry}], "nextCursor": cursor})


_WRITING = threading.Lock()


def _write(*lines):
    with _WRITING:
        sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
        sys.stdout.buffer.flush()


class _OverStdio(Exchange):
    session = str(os.getpid())
    send = staticmethod(_write)

    def drop(self):
        os._exit(3)

    def listen(self):
        pass


def main():
    server = Server(sys.argv[1], _write)
    server.note("start", _OverStdio.session, at=time.time())
    if words := server.script.get("crash"):
        sys.exit(words)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    is_serial = server.script.get("serial")
    for line in sys.stdin:
        if is_serial:
            server.take(_OverStdio(line))
        else:
            threading.Thread(target=server.take, args=(_OverStdio(line),), daemon=True).start()
    time.sleep(HANG_SECONDS * server.lingers)
    os._exit(0)


if __name__ == "__main__":
    main()
