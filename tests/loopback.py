"""A stand-in for the providers that rejects what they reject.

The first path segment names the provider.
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import service_rules
from service_rules import ANTHROPIC_WIRE

import caseeval as ce


def chat(message=None, finish="stop", usage=None, **choice):
    message = {"role": "assistant", "content": "yes"} if message is None else message
    usage = usage or {"prompt_tokens": 10, "completion_tokens": 2}
    return {
        "model": "served",
        "choices": [{"message": message, "finish_reason": finish, **choice}],
        "usage": usage,
    }


def message(content=None, stop="end_turn", usage=None):
    content = [{"type": "text", "text": "yes"}] if content is None else content
    return {
        "content": content,
        "stop_reason": stop,
        "usage": usage or {"input_tokens": 10, "output_tokens": 2},
    }


def response(*output, status="completed", usage=None, **fields):
    return {
        "model": "served",
        "status": status,
        "error": None,
        "output": list(output) or [said("yes")],
        "usage": usage or {"input_tokens": 10, "output_tokens": 2},
        **fields,
    }


def said(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": content, **fields}


def stream(*events):
    lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return 200, lines.encode(), {"content-type": "text/event-stream"}


def fault(status, text="fault", **headers):
    return (
        status,
        {"error": {"message": text}},
        {name.replace("_", "-"): value for name, value in headers.items()},
    )


def rejection(provider, headers, body):
    if (
        provider not in ("compatible", "omlx", "ollama", "vllm")
        and headers.get("authorization") != f"Bearer secret-for-{provider}"
    ):
        if provider == "gemini":
            return (
                400,
                [{"error": {"message": "API key not valid. Please pass a valid API key."}}],
                {},
            )
        return fault(401, f"Incorrect key: {headers.get('authorization')}")
    if "input" not in body and service_rules.is_only_on_responses(provider, body["model"]):
        return fault(404, "This model is only supported in v1/responses")
    return next(
        (
            fault(400, f"Unsupported {name}")
            for name in service_rules.broken(provider, headers, body)
        ),
        None,
    )


def usual_answer(provider, body):
    if provider in ANTHROPIC_WIRE:
        return message()
    return response() if "input" in body else chat()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        server, provider = self.server, self.path.split("/")[1]
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        with server.lock:
            server.requests.append(
                {"headers": headers, "body": body, "time": time.monotonic(), "path": self.path}
            )
            server.active += 1
            server.peak = max(server.peak, server.active)
        try:
            answer = rejection(provider, headers, body) or server.answer(body)
            time.sleep(server.latency)
        finally:
            with server.lock:
                server.active -= 1
        if answer == "drop":
            self.close_connection = True
            return
        answer = answer or usual_answer(provider, body)
        status, payload, extra = answer if isinstance(answer, tuple) else (200, answer, {})
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.send_response(status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(data),
            **extra,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        pieces = [data[at : at + 4] for at in range(0, len(data), 4)] if server.trickle else [data]
        for piece in pieces:
            self.wfile.write(piece)
            self.wfile.flush()
            time.sleep(server.trickle)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Set `answer` to a function of the body.

    It returns a payload, a fault, "drop", or None for the default.
    """

    request_queue_size = 128
    trickle = 0  # seconds between pieces of a reply

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.lock, self.latency, self.active, self.peak = (
            [],
            threading.Lock(),
            0,
            0,
            0,
        )
        self.answer = lambda body: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_):
        pass  # clients are killed on purpose

    def url(self, provider):
        return f"http://127.0.0.1:{self.server_port}/{provider}"

    def model(self, spec="openai:gpt-5.4", **settings):
        return ce.load_model(
            spec, self.url(spec.split(":")[0].replace("kimi", "moonshot")), **settings
        )

    def script(self, *answers):
        waiting = list(answers)
        self.answer = lambda body: waiting.pop(0) if waiting else None
