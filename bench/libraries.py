# Usage: libraries.py zlib|sqlite3
# Works a library, and writes the nanoseconds of CPU time that this took to the file `cost`.
import sqlite3
import sys
import time
import zlib

start = time.thread_time_ns()
if sys.argv[1] == "zlib":
    for number in range(3000):
        text = b"line %d of a short message" % number
        assert zlib.crc32(zlib.decompress(zlib.compress(text))) == zlib.crc32(text)
else:
    database = sqlite3.connect(":memory:")
    database.execute("create table lines (number integer primary key, text)")
    for number in range(2000):
        database.execute("insert into lines values (?, ?)", (number, "line %d" % number))
        database.execute("select text from lines where number = ?", (number // 2,)).fetchall()
with open("cost", "w") as file:
    print(time.thread_time_ns() - start, file=file)
