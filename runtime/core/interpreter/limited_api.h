/* Includes Python.h so that the core means the same whichever Python's headers compile it. Some headers later than
 * 3.11's assume their own Python even under Py_LIMITED_API, and the library has to run on 3.11 all the same. */
#ifndef GS_LIMITED_API_H
#define GS_LIMITED_API_H

#include <patchlevel.h>

/* From 3.13 the headers ignore PY_SSIZE_T_CLEAN, and name functions that refuse a "#" format on an earlier Python. */
#define PY_SSIZE_T_CLEAN
#if PY_VERSION_HEX >= 0x030D0000
#define PyArg_Parse _PyArg_Parse_SizeT
#define PyArg_ParseTuple _PyArg_ParseTuple_SizeT
#define PyArg_ParseTupleAndKeywords _PyArg_ParseTupleAndKeywords_SizeT
#define PyArg_VaParse _PyArg_VaParse_SizeT
#define PyArg_VaParseTupleAndKeywords _PyArg_VaParseTupleAndKeywords_SizeT
#define PyObject_CallFunction _PyObject_CallFunction_SizeT
#define PyObject_CallMethod _PyObject_CallMethod_SizeT
#define Py_BuildValue _Py_BuildValue_SizeT
#define Py_VaBuildValue _Py_VaBuildValue_SizeT
#endif

#include <Python.h>

/* From 3.12 these objects are immortal, and the macros take no reference, so 3.11 would come to free them.
 * Py_RETURN_RICHCOMPARE is written in terms of these. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)
#define Py_RETURN_NOTIMPLEMENTED return Py_NewRef(Py_NotImplemented)

#endif
