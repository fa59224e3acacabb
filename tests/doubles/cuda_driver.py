"""`cuda.bindings.driver`. Every call returns a tuple that starts with its status."""

import enum

from tests.doubles.gpu import GPU, OutOfMemory, fault


class CUresult(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_LAUNCH_FAILED = 719
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901


class CUstream_flags(enum.IntEnum):
    CU_STREAM_NON_BLOCKING = 1


class CUstreamCaptureMode(enum.IntEnum):
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1


_OK = CUresult.CUDA_SUCCESS


def cuInit(Flags):
    return (_OK,)


def cuDeviceGet(ordinal):
    return _OK, ordinal


def cuDevicePrimaryCtxRetain(dev):
    return _OK, "primary"


def cuCtxPushCurrent(ctx):
    GPU.require(ctx == "primary", "wrong context")
    GPU.push()
    return (_OK,)


def cuCtxPopCurrent():
    GPU.pop()
    return _OK, "primary"


def cuStreamCreate(Flags):
    return _OK, GPU.new_stream()


def cuStreamDestroy(hStream):
    GPU.free(GPU.streams, hStream)
    return (_OK,)


def cuStreamSynchronize(hStream):
    GPU.synchronize(hStream)
    return (CUresult.CUDA_ERROR_LAUNCH_FAILED if fault("launch") else _OK,)


def cuMemAlloc(bytesize):
    try:
        return _OK, GPU.allocate(bytesize)
    except OutOfMemory:
        return CUresult.CUDA_ERROR_OUT_OF_MEMORY, None


def cuMemFree(dptr):
    GPU.free(GPU.memory, dptr)
    return (_OK,)


def cuMemAllocHost(bytesize):
    return _OK, GPU.allocate_pinned(bytesize)


def cuMemFreeHost(p):
    GPU.free(GPU.pinned, p)
    return (_OK,)


def cuMemcpyHtoDAsync(dstDevice, srcHost, ByteCount, hStream):
    GPU.upload(dstDevice, srcHost, ByteCount, hStream)
    return (_OK,)


def cuMemcpyDtoHAsync(dstHost, srcDevice, ByteCount, hStream):
    GPU.download(dstHost, srcDevice, ByteCount, hStream)
    return (_OK,)


def cuStreamBeginCapture(hStream, mode):
    GPU.require_context()
    GPU.require(isinstance(mode, CUstreamCaptureMode), "the mode must be the enum")
    GPU.captures[hStream] = []
    return (_OK,)


def cuStreamEndCapture(hStream):
    steps = GPU.captures.pop(hStream)
    if fault("capture"):
        return CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None
    graph = GPU.handle()
    GPU.graphs[graph] = steps
    return _OK, graph


def cuGraphInstantiate(hGraph, flags):
    runnable = GPU.handle()
    GPU.graphs[runnable] = GPU.graphs[hGraph]
    return _OK, runnable


def cuGraphLaunch(hGraphExec, hStream):
    GPU.require(hGraphExec in GPU.graphs, "a destroyed graph")
    for step in GPU.graphs[hGraphExec]:
        GPU.enqueue(hStream, step)
    GPU.replays += 1
    return (_OK,)


def cuGraphDestroy(hGraph):
    GPU.free(GPU.graphs, hGraph)
    return (_OK,)


def cuGraphExecDestroy(hGraphExec):
    GPU.free(GPU.graphs, hGraphExec)
    return (_OK,)
