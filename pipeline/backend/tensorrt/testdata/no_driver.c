// Stands in for libcuda and libnvidia-ml, so that NVIDIA's plugin can be loaded with no driver. Every call fails.

#define FAILS(name) int name(void) { return 100; }
FAILS(cuInit) FAILS(cuGetErrorString) FAILS(cuStreamGetCtx)
FAILS(cuCtxCreate_v4) FAILS(cuCtxDestroy_v2) FAILS(cuCtxGetCurrent) FAILS(cuCtxSetCurrent)
FAILS(cuCtxPopCurrent_v2) FAILS(cuCtxPushCurrent_v2)
FAILS(cuImportExternalMemory) FAILS(cuExternalMemoryGetMappedBuffer) FAILS(cuDestroyExternalMemory)
FAILS(cuImportExternalSemaphore) FAILS(cuDestroyExternalSemaphore)
FAILS(cuSignalExternalSemaphoresAsync) FAILS(cuWaitExternalSemaphoresAsync)
FAILS(nvmlInit_v2) FAILS(nvmlShutdown) FAILS(nvmlSystemGetDriverVersion)
const char* nvmlErrorString(void) { return "no driver"; }
