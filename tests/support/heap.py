"""What C code has allocated and not freed, which is far steadier than resident memory."""

import ctypes
import gc


class _Heap(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def heap_bytes():
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _Heap
    counts = mallinfo().counts
    mapped, in_use = counts[4], counts[7]
    return mapped + in_use
