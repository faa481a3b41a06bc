// Compiles only if tw_tensor and its constants are DLPack's.
#include <ATen/dlpack.h>
#include <twinops.h>

#define SAME_PLACE(ours, theirs)                                           \
  static_assert(offsetof(tw_tensor, ours) == offsetof(DLTensor, theirs) && \
                sizeof(tw_tensor{}.ours) == sizeof(DLTensor{}.theirs))

static_assert(sizeof(tw_tensor) == sizeof(DLTensor) && alignof(tw_tensor) == alignof(DLTensor));
SAME_PLACE(data, data);
SAME_PLACE(device.type, device.device_type);
SAME_PLACE(device.id, device.device_id);
SAME_PLACE(ndim, ndim);
SAME_PLACE(dtype, dtype);
SAME_PLACE(shape, shape);
SAME_PLACE(strides, strides);
SAME_PLACE(byte_offset, byte_offset);

constexpr bool is(tw_dtype ours, uint8_t code, uint8_t bits) {
  return ours == __builtin_bit_cast(uint32_t, DLDataType{code, bits, 1});
}

static_assert(int{TW_CPU} == kDLCPU && int{TW_CUDA} == kDLCUDA && is(TW_BOOL, kDLBool, 8));
static_assert(is(TW_INT8, kDLInt, 8) && is(TW_INT16, kDLInt, 16));
static_assert(is(TW_INT32, kDLInt, 32) && is(TW_INT64, kDLInt, 64));
static_assert(is(TW_UINT8, kDLUInt, 8) && is(TW_UINT16, kDLUInt, 16));
static_assert(is(TW_UINT32, kDLUInt, 32) && is(TW_UINT64, kDLUInt, 64));
static_assert(is(TW_FLOAT16, kDLFloat, 16) && is(TW_BFLOAT16, kDLBfloat, 16));
static_assert(is(TW_FLOAT32, kDLFloat, 32) && is(TW_FLOAT64, kDLFloat, 64));
