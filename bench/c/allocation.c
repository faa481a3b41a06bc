// What NumPy takes to make and drop a call's result, which no binding can avoid.
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#include "loop.h"

static PyObject *array_like(PyArrayObject *model) {
  PyObject *base = PyArray_BASE(model);
  Py_INCREF(PyArray_DESCR(model));
  PyObject *array = PyArray_NewFromDescr(&PyArray_Type, PyArray_DESCR(model), PyArray_NDIM(model),
                                         PyArray_DIMS(model), base ? PyArray_STRIDES(model) : NULL,
                                         base ? PyArray_DATA(model) : NULL, 0, NULL);
  if (array && base && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(base)) < 0)
    Py_CLEAR(array);
  return array;
}

static PyObject *result_like(PyObject *model) {
  if (!PyList_Check(model)) return array_like((PyArrayObject *)model);
  PyObject *list = PyList_New(PyList_GET_SIZE(model));
  for (Py_ssize_t i = 0; list && i < PyList_GET_SIZE(model); i++) {
    PyObject *item = array_like((PyArrayObject *)PyList_GET_ITEM(model, i));
    PyList_SET_ITEM(list, i, item);
    if (!item) Py_CLEAR(list);
  }
  return list;
}

// `model` is an array or a list of them. Returns the seconds taken, or -1 with an exception set.
double time_allocation(PyObject *model, int64_t repeats) {
  if (PyArray_ImportNumPyAPI() < 0) return -1;
  const double start = seconds_now();
  for (int64_t i = 0; i < repeats; i++) {
    PyObject *result = result_like(model);
    if (!result) return -1;
    Py_DECREF(result);
  }
  return seconds_now() - start;
}
