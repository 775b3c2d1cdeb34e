"""A CPU context whose number is past the machine's cores arrives by unpickling.

True: it prints the array.
"""

import os
import pickle

import mxnet as mx

# What pickle.dumps(mx.cpu(n), 0) wrote in an earlier run, with n past this machine's cores.
saved = b"ccopy_reg\n_reconstructor\n(cmxnet.context\nContext\nc__builtin__\nobject\nNtR"
saved += b"(dVdevice_typeid\nI1\nsVdevice_id\nI%d\nsV_old_ctx\nNsb." % (os.cpu_count() + 5)
context = pickle.loads(saved)
print(context, (mx.nd.ones(4, ctx=context) * 2).asnumpy())
