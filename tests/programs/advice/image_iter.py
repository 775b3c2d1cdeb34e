"""After apache/mxnet 8113. ImageIter augments one picture at a time in Python."""

import os
import struct
import zlib

import mxnet as mx
import numpy as np
from measure import CURE, measure


def png(pixels):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rows, head = b"".join(b"\0" + row.tobytes() for row in pixels), struct.pack(">2I5B", 36, 36, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


writer = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w")
for at in range(1024):
    picture = png(np.random.randint(0, 255, (36, 36, 3), "uint8"))
    writer.write_idx(at, mx.recordio.pack(mx.recordio.IRHeader(0, at % 10, at, 0), picture))
writer.close()
files = {"path_imgrec": "a.rec", "path_imgidx": "a.idx", "batch_size": 64, "data_shape": (3, 32, 32)}
changes = {"rand_crop": True, "rand_mirror": True, "brightness": 0.2, "contrast": 0.5, "saturation": 0.5}
batches = (
    mx.io.ImageRecordIter(preprocess_threads=1, **files, **changes) if CURE else mx.image.ImageIter(**files, **changes)
)
if os.environ.get("PREFETCHED") and not CURE:
    batches = mx.io.PrefetchingIter(batches)
out = mx.sym.Convolution(mx.sym.var("data") / 255, kernel=(3, 3), num_filter=16, stride=(2, 2))
module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.FullyConnected(out, num_hidden=10), name="softmax"))
module.bind(batches.provide_data, batches.provide_label)
module.init_params()
module.init_optimizer()


def step():
    batch = next(batches, None) or batches.reset() or next(batches)
    module.forward_backward(batch)
    module.update()
    module.get_outputs()[0].wait_to_read()


measure(step)
os._exit(0)  # a prefetching thread may still be inside MXNet
