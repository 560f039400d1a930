# Has Python's own library do ordinary work, in threads, generators and coroutines.
# `library.py FIFO` waits for that first. `library.py` prints each call that Python itself sees.
import ast
import asyncio
import difflib
import inspect
import io
import json
import os
import pydoc
import re
import sys
import threading
import tokenize

MODULES = [ast, difflib, json.decoder, pydoc, threading, tokenize]


def rewrite(module):
    text = open(module.__file__, encoding="utf-8").read()
    plain = ast.unparse(ast.parse(text))
    list(tokenize.generate_tokens(io.StringIO(text).readline))
    list(difflib.unified_diff(text.splitlines(), plain.splitlines()))
    pydoc.html.document(module)
    json.dumps(re.sub(r"\w+", lambda word: word[0].upper(), text).split(), indent=1)


async def chat():
    queue = asyncio.Queue(1)

    async def produce():
        for i in range(5000):
            await queue.put(i)

    async def consume():
        for _ in range(5000):
            await queue.get()

    await asyncio.gather(produce(), consume())


def work():
    threads = [threading.Thread(target=rewrite, args=[module]) for module in MODULES]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    asyncio.run(chat())


def note_call(frame, event, _):
    if event == "call" and frame.f_back:
        calls.add((frame.f_back.f_code, frame.f_back.f_lineno, frame.f_code))


def name_of(code):
    return getattr(code, "co_qualname", code.co_name) + " " + code.co_filename


work()
if len(sys.argv) > 1:
    print("ready", flush=True)
    open(sys.argv[1]).read()
    for _ in range(20):
        work()
    os._exit(0)
else:
    calls = set()
    threading.setprofile(note_call)
    sys.setprofile(note_call)
    work()
    sys.setprofile(None)
    for caller, line, callee in calls:
        print(f"{name_of(caller)}:{line} -> {name_of(callee)}")
        if callee.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE):
            print("generator", name_of(callee))
