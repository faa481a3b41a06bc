// What operators and programs share of the packed interface.
#pragma once

#include "base/base.h"

// Returns the next layout.
TWI_INLINE const tw_packed_layout *twi_unpack_tensor(tw_tensor *tensor,
                                                     const tw_packed_layout *layout,
                                                     char *address) {
  void *data = layout->dtype ? address : NULL;
  if (data && layout->pointer_at) data = *(void **)(address + layout->pointer_at);
  const int64_t *shape = (const int64_t *)(layout + 1), *after = shape + layout->ndim;
  *tensor = (tw_tensor){
      data, layout->device, layout->ndim, layout->dtype, shape, layout->has_strides ? after : NULL,
      0};
  return (const tw_packed_layout *)(layout->has_strides ? after + layout->ndim : after);
}
