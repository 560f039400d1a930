# A fixed amount of work for an interpreter that has no frame pointers.
import argparse, ast, inspect

source = inspect.getsource(argparse)
for _ in range(300):
    ast.dump(ast.parse(source))
