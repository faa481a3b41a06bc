#include "core/device.h"

#include "core/error.h"

enum { DLPACK_PINNED_HOST = 3 };

tw_status twi_resolve_other_device(tw_device *device, const char *subject) {
  if (device->type == TW_CPU || device->type == DLPACK_PINNED_HOST) {
    *device = (tw_device){TW_CPU, 0};
    return TW_OK;
  }
  if (device->type == TW_CUDA) {
    return twi_error(TW_RUNTIME_ERROR, subject, "cannot use %s: this build has no CUDA back end",
                     twi_device_text(*device).text);
  }
  return twi_error(TW_VALUE_ERROR, subject, "%s is not supported", twi_device_text(*device).text);
}
