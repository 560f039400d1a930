# `shapes.py NAME [FIFO]` runs the function of that name.
import ctypes
import os
import random
import sys
import threading
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(1000):
            pass


def callback():
    def compare(a, b):
        spin(0.001)
        return 0

    order = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 100)(), 100, 4, order)


def größe_表_𐐀():
    spin(0.2)


def letters():
    größe_表_𐐀()


def deep(left=600):
    deep(left - 1) if left else spin(0.3)


def forks():
    for work in letters, callback:
        if os.fork() == 0:
            work()
            os._exit(0)
    os.wait()
    os.wait()


def again():
    spin(0.1)
    os.execv(sys.executable, [sys.executable, sys.argv[0], "letters"])


# Each function is freed before the next is made, which then gets its address.
def reuse():
    for turn in range(60):
        scope = {"spin": spin, "even": lambda: spin(0.01), "odd": lambda: spin(0.01)}
        name = ("even", "odd")[turn % 2]
        scope[name].__code__ = scope[name].__code__.replace(co_filename=name)
        exec(f"def {name}_{turn}(): {name}()\n{name}_{turn}()", scope)
        scope.clear()


# Top levels have one name. These also get one address, and so do their files' names and lines.
def tops():
    for turn in range(8):
        source = "\n" * turn + "spin(0.04); time.sleep(rest)"
        scope = {"spin": spin, "time": time, "rest": 0.5 if turn == 7 else 0}
        exec(compile(source, f"job{turn // 2}.py", "exec"), scope)


def queue_up(lock):
    with lock:
        spin(0.1)


def contend():
    lock, done = threading.Lock(), threading.Event()
    threading.Thread(target=done.wait).start()
    threads = [threading.Thread(target=queue_up, args=[lock]) for _ in range(3)]
    for thread in threads:
        thread.start()
    spin(0.1)
    for thread in threads:
        thread.join()
    done.set()


# The C library runs on for a while with this function's frame and its code in ruins.
def scribble():
    room = ctypes.create_string_buffer(4096)
    frame = sys._getframe()
    inner = ctypes.c_uint64.from_address(id(frame) + 24).value
    choices = [0, 1, 2**64 - 1, 2**63, inner, id(frame), id(frame.f_code), id(room)]
    ruin = ctypes.CDLL("./ruin.so").ruin
    ruin.argtypes = [ctypes.c_uint64, ctypes.c_uint64]
    generator = random.Random(1)
    letters()
    for start, size in (inner, 72), (id(frame.f_code), 184):
        for offset in range(0, size, 8):
            for word in generator.sample(choices, 4) + [inner]:
                ruin(start + offset, word)
    letters()


def crowd():
    def first():
        os.read(pipe, 1)

    def second():
        os.read(pipe, 1)

    pipe, _ = os.pipe()
    for work in [first] * 30 + [second] * 20:
        threading.Thread(target=work).start()
    time.sleep(0.1)  # gives up the GIL, so that all get to their calls
    pause()


def pause():
    print("ready", flush=True)
    open(sys.argv[2]).read()


def nap():
    time.sleep(0.3)  # at: nap


def hoard(kept=[]):
    for _ in range(20):
        kept.append(bytearray(1 << 20))  # at: hoard


def chores():
    pause()
    nap()
    hoard()
    spin(0.3)
    os._exit(0)


globals()[sys.argv[1]]()
