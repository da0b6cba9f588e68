"""The client that the suite starts: `handover.py PORT URL`. It gives its scenario to the test, and waits for that."""

import json
import os
import socket
import sys

context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
scenario = {"name": os.environ["MCP_CONFORMANCE_SCENARIO"], "url": sys.argv[2], "context": context}
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    test.sendall(json.dumps(scenario).encode() + b"\n")
    test.recv(1)
