#include "tensor/device.h"

#include "driver/driver.h"

int64_t gs_detours;
_Thread_local GsDevice gs_thread_device;

GsShown gs_show_device(GsDevice device) {
    GsShown shown;
    if (device == GS_CUDA)
        snprintf(shown.text, sizeof shown.text, "cuda:%d", gs_cuda.card);
    else
        strcpy(shown.text, device == GS_META ? "meta" : "cpu");
    return shown;
}
