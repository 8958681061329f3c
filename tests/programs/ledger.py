"""A server with a slow path, a lock and a bystander, for tests/system/python.c.

Each line of input names a function below, which is run and answered with "done".
"""
import ctypes
import functools
import hashlib
import operator
import os
import queue
import sys
import threading
import time

libc = ctypes.CDLL(None)
ledger = threading.Lock()
requests, answers, chores = queue.SimpleQueue(), queue.SimpleQueue(), queue.SimpleQueue()


def merge_pages(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(20000))  # the slow line


class Ledger:
    def compact(self):
        with ledger:
            requests.put(None)
            merge_pages(0.7)


def hoard_interpreter():
    """Asks for an answer, and then stays in one call of C that does not release the GIL."""
    began = time.thread_time()
    sum(range(1000000))
    count = int(1000000 * 0.7 / (time.thread_time() - began))
    steps = [functools.partial(requests.put, None), functools.partial(sum, range(count))]
    list(map(operator.call, steps))


def read_balance():
    with ledger:  # the waiting line
        return 1


def serve():
    while True:
        requests.get()
        answers.put(read_balance())


def keep():
    while True:
        chores.get()()


def bystander():
    page = bytes(1 << 18)
    while True:
        hashlib.sha256(page).digest()
        time.sleep(0.02)


def start(name, function):
    def named():
        libc.prctl(15, name.encode())
        function()

    threading.Thread(target=named, daemon=True).start()


def warm():
    for _ in range(60):
        requests.put(None)
        answers.get()
        time.sleep(0.002)


def lock():
    chores.put(Ledger().compact)
    answers.get()


def gil():
    chores.put(hoard_interpreter)
    answers.get()


def größe_比较(_left, _right):
    merge_pages(0.3)
    return 0


def callback():
    """Python calls C, which calls Python."""
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(größe_比较)
    libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)


def recurse(depth=300):
    return recurse(depth - 1) if depth else merge_pages(0.1)


def churn():
    """Each function is freed at once, and the next tends to get its address."""
    for number in range(200):
        parity = ("even", "odd")[number % 2]
        scope = {"call": globals()["called_by_" + parity]}
        exec(f"def made_{parity}(): call()", scope)
        scope["made_" + parity]()
        scope.clear()


def called_by_even():
    merge_pages(0.002)


def called_by_odd():
    merge_pages(0.002)


def spoilt():
    merge_pages(0.3)


def scribble():
    """Points a code object's file, names and line table at nothing, while it runs."""
    parts = (ctypes.c_uint64 * 4).from_address(id(spoilt.__code__) + 112)
    saved = parts[:]
    parts[:] = [0x10, 0xDEAD0000, id(parts), 2**64 - 8]
    spoilt()
    parts[:] = saved


def read_nothing():
    ctypes.string_at(16)  # the fatal line


def set_version(number):
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        memory.seek(ctypes.addressof(ctypes.c_ulong.in_dll(ctypes.pythonapi, "Py_Version")))
        memory.write(number.to_bytes(8, "little"))


def unload():
    """Looks like an interpreter whose data the dynamic linker has yet to map."""
    set_version(0)


def load():
    set_version(sys.hexversion)


def again():
    os.execv(sys.executable, [sys.executable, __file__, "done"])


start("server", serve)
start("keeper", keep)
start("bystander", bystander)
print("done" if sys.argv[1:] == ["done"] else "ready", flush=True)
for line in sys.stdin:
    globals()[line.strip()]()
    print("done", flush=True)
