"""The script closes every descriptor, then opens files that take the same numbers. Run it with `python`.

True: it prints only "end".
"""

import os
import tempfile
import time

import mxnet as mx

import mxnet_exporter

exporter = mxnet_exporter.start(port=0)
(mx.nd.ones(4) * 2).wait_to_read()
time.sleep(1.5)
os.closerange(3, 256)
logs = [tempfile.TemporaryFile(buffering=0) for _ in range(8)]
exporter.stop()
for log in logs:
    try:
        log.write(b"the last line\n")
    except OSError as error:
        print(f"descriptor {log.fileno()}: {error}")
print("end")
