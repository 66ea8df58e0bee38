"""The Python half of test/bench/width/. Each line of stdin names a file that holds one call of the backend to time."""

import json
import sys
import time
from pathlib import Path

from fumehood import Fumehood, SandboxBackend

hood = Fumehood()
for line in sys.stdin:
    name, method, arguments = json.loads(Path(line.strip()).read_bytes())
    if method == "upload_files":
        arguments = [[(path, text.encode()) for path, text in arguments[0]]]
    call = getattr(SandboxBackend(hood.sandbox(name)), method)
    start = time.perf_counter()
    result = call(*arguments)
    seconds = time.perf_counter() - start
    shown = result[0].content[-100:] if method == "download_files" else result
    print(json.dumps({"ownMs": seconds * 1000, "result": repr(shown)}), flush=True)
