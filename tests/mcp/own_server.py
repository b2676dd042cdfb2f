"""A small stdio MCP server. Its one argument is a JSON file that says what it offers."""

import json
import os
import socket
import sys
import time


def act(name, arguments):
    if name == "die":
        os._exit(3)
    if name == "reach":
        with socket.create_connection(("localhost", arguments["port"]), 5) as connection:
            return connection.recv(100).decode()
    if name == "open":
        with open(arguments["path"], arguments["mode"]):
            return "opened"
    time.sleep(arguments.get("seconds", 0))
    return f"{name} ran in process {os.getpid()} with {os.environ.get('GREETING')}"


def answer(method, params):
    with open(sys.argv[1]) as file:
        tools = json.load(file)
    if method == "initialize":
        about = {"name": "own", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        page = [{"inputSchema": {"type": "object"}} | tool for tool in tools[start : start + 64]]
        return {"tools": page} | ({"nextCursor": str(start + 64)} if tools[start + 64 :] else {})
    if method != "tools/call":
        return None
    try:
        return {"content": [{"type": "text", "text": act(params["name"], params["arguments"])}]}
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


print("a banner that is not JSON", flush=True)
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        result = answer(message["method"], message.get("params") or {})
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
