// Which devices can be used. A GPU back end plugs in here and at twi_execute's kernel call.
#pragma once

#include "core/base.h"

TWI_COLD tw_status twi_resolve_other_device(tw_device *device, const char *subject);

// Fails if the device cannot be used, and gives each memory space one spelling.
TWI_INLINE tw_status twi_resolve_device(tw_device *device, const char *subject) {
  return device->type == TW_CPU && device->id == 0 ? TW_OK
                                                   : twi_resolve_other_device(device, subject);
}
