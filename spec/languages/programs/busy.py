# A second of imports, parsing and serializing, which make deep stacks in the interpreter.
import argparse, ast, asyncio, http.server, inspect, json, re, time, unittest


def digest(source):
    return json.dumps(re.findall(r"\w+", ast.dump(ast.parse(source))))


while time.process_time() < 1:
    digest(inspect.getsource(argparse))
