#define NO_IMPORT_ARRAY
#include "device_array.h"

namespace twinops {
namespace {

// A capsule owns the memory. Its context is the size, above the number of the GPU.
constexpr int kGpuBits = 8;

void free_memory(PyObject *capsule) {
  const uintptr_t context = reinterpret_cast<uintptr_t>(PyCapsule_GetContext(capsule));
  tw_cuda_free(static_cast<int32_t>(context & ((1 << kGpuBits) - 1)),
               PyCapsule_GetPointer(capsule, nullptr), static_cast<int64_t>(context >> kGpuBits),
               nullptr);
}

PyObject *new_owner(const tw_spec &spec, void *memory) {
  if (!memory) return Py_NewRef(Py_None);
  PyObject *capsule = PyCapsule_New(memory, nullptr, free_memory);
  if (capsule) {
    PyCapsule_SetContext(capsule,
                         reinterpret_cast<void *>(spec.bytes << kGpuBits | spec.device.id));
  } else {
    tw_cuda_free(spec.device.id, memory, spec.bytes, nullptr);
  }
  return capsule;
}

// Takes over the reference to `owner`. The caller fills in the layout.
PyObject *new_array(int32_t ndim, PyObject *owner, PyObject *base) {
  PyObject *array = owner ? device_array.type->tp_alloc(device_array.type, 0) : nullptr;
  if (!array) {
    Py_XDECREF(owner);
    return nullptr;
  }
  slot(array, device_array.owner) = owner;
  slot(array, device_array.base) = Py_NewRef(base);
  slot(array, device_array.layout) = PyBytes_FromStringAndSize(
      nullptr, static_cast<Py_ssize_t>(sizeof(DeviceLayout) + sizeof(int64_t) * 2 * ndim));
  if (!slot(array, device_array.layout)) Py_CLEAR(array);
  return array;
}

bool is_strided(DeviceLayout &layout) {
  bool strided = false;
  int64_t row_major = 1;
  for (int axis = layout.ndim - 1; axis >= 0; axis--) {
    strided |= layout.shape()[axis] > 1 && layout.steps()[axis] != row_major;
    row_major *= layout.shape()[axis];
  }
  return strided && row_major;
}

}  // namespace

PyObject *new_device_array(const tw_spec &spec) {
  void *memory;
  const tw_status status = tw_cuda_allocate(spec.device.id, spec.bytes, nullptr, &memory);
  if (status != TW_OK) return status == TW_MEMORY_ERROR ? nullptr : raise_status(status);
  PyObject *array = new_array(spec.ndim, new_owner(spec, memory), Py_None);
  if (!array) return nullptr;
  DeviceLayout &layout = layout_of(array);
  layout = {static_cast<char *>(memory), spec.device.id, spec.ndim, spec.dtype, 0};
  int64_t step = 1;
  for (int axis = spec.ndim - 1; axis >= 0; axis--) {
    layout.shape()[axis] = spec.shape[axis];
    layout.steps()[axis] = step;
    if (spec.shape[axis]) step *= spec.shape[axis];
  }
  return array;
}

PyObject *new_device_view(PyObject *whole, int axis, int64_t start, int64_t length) {
  DeviceLayout &source = layout_of(whole);
  PyObject *base = slot(whole, device_array.base);
  PyObject *view = new_array(source.ndim, Py_NewRef(slot(whole, device_array.owner)),
                             base == Py_None ? whole : base);
  if (!view) return nullptr;
  DeviceLayout &layout = layout_of(view);
  layout = source;
  std::memcpy(layout.shape(), source.shape(), sizeof(int64_t) * 2 * source.ndim);
  layout.shape()[axis] = length;
  if (length && layout.data)
    layout.data += start * layout.steps()[axis] * (layout.dtype >> 11 & 0x1f);
  layout.flags =
      (source.flags & DeviceLayout::kReadOnly) | (is_strided(layout) ? +DeviceLayout::kStrided : 0);
  return view;
}

}  // namespace twinops
