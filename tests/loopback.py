"""A stand-in for the providers that rejects what they reject. A path starts with the provider."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import caseeval as ce

ANTHROPIC_WIRE = ("anthropic", "minimax")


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


def fault(status, text="fault", **headers):
    return (
        status,
        {"error": {"message": text}},
        {name.replace("_", "-"): value for name, value in headers.items()},
    )


def rejection(provider, headers, body):
    if (
        provider not in ("compatible", "omlx")
        and headers.get("authorization") != f"Bearer secret-for-{provider}"
    ):
        return fault(401, f"Incorrect key: {headers.get('authorization')}")
    tools = [tool.get("function", tool) for tool in body.get("tools", ())]
    schemas = json.dumps([tool.get("parameters") or tool.get("input_schema") for tool in tools])
    rules = {
        "tool name": any(not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]) for tool in tools),
        "repeated tool name": len({tool["name"] for tool in tools}) < len(tools),
        "unknown field in tool": any(
            tool.keys() - {"name", "description", "parameters", "input_schema"} for tool in tools
        ),
        "schema type": re.search(r'"type": "(dict|float|tuple|any)"', schemas),
        "temperature": "temperature" in body
        and (provider == "moonshot" or "opus-4-7" in body["model"]),
        "max_tokens": "max_tokens" in body if provider == "openai" else "max_tokens" not in body,
        "tool_choice": "tool_choice" in body,
        "top_logprobs": body.get("top_logprobs", 0) > (11 if provider == "compatible" else 20),
        "logprobs": "top_logprobs" in body and not body.get("logprobs"),
    }
    if provider in ANTHROPIC_WIRE:
        rules["anthropic-version"] = "anthropic-version" not in headers
        rules["role"] = (
            any(turn["role"] == "system" for turn in body["messages"])
            or body["messages"][-1]["role"] != "user"
        )
        rules["extra field"] = body.keys() & {"seed", "logprobs", "response_format"}
    return next(
        (fault(400, f"Unsupported {name}") for name, broken in rules.items() if broken), None
    )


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
        answer = answer or (message() if provider in ANTHROPIC_WIRE else chat())
        status, payload, extra = answer if isinstance(answer, tuple) else (200, answer, {})
        data = json.dumps(payload).encode()
        self.send_response(status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(data),
            **extra,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`answer` takes a body, and gives a payload, a fault, "drop", or None for the default."""

    request_queue_size = 128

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
