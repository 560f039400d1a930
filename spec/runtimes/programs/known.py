# See spec/runtimes/suite.lua.
import sys
import time


def heavy(turns, total=0):
    for i in range(turns): total = (total + i) & 1023  # at: heavy
    return total


def medium(turns, total=0):
    for i in range(turns): total = (total + i) & 1023  # at: medium
    return total


def light(turns, total=0):
    for i in range(turns): total = (total + i) & 1023  # at: light
    return total


def waiting(path):
    print("ready", flush=True)
    open(path).read()  # at: waiting


def opening():
    for _ in range(100):
        open("/dev/null").close()  # at: opening


def work(seconds):
    spent = {heavy: 0, medium: 0, light: 0}
    while sum(spent.values()) < seconds:
        for function, turns in (heavy, 250000), (medium, 150000), (light, 100000):
            start = time.thread_time()
            function(turns)
            spent[function] += time.thread_time() - start
    for function in spent:
        print("spent", function.__name__, spent[function], file=sys.stderr)


if len(sys.argv) > 2:
    waiting(sys.argv[2])
    opening()
work(float(sys.argv[1]))
