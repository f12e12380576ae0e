#include "transforms/transforms.h"

#include "autograd/tangents.h"
#include "autograd/watch.h"

static GsValue watch(const GsTransform *self, const GsCall *call) {
    if (!gs_call_is_watched() || gs_levels.propagating || gs_is_rehearsing())
        return gs_pass_down(self, call);
    gs_inside_op = true;
    const GsValue result = gs_pass_down(self, call);
    const bool ok = !gs_failed(result) && gs_show_call(call, result);
    gs_inside_op = false;
    if (ok)
        return result;
    gs_drop(result);
    return gs_failure();
}

GsTransform gs_call_watcher = {watch, .is_shared = true};
