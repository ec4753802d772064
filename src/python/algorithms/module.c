/* The algorithms by their names, for heddle._algorithms to call. */
#include "python/algorithms/algorithms.h"

static const hd_algorithm *const algorithms[] = {
    &hd_reduce,          &hd_segmented_reduce, &hd_inclusive_scan, &hd_exclusive_scan, &hd_select_items,
    &hd_partition_items, &hd_unique_by_key,    &hd_run_lengths,    &hd_histogram,      &hd_lower_bound,
    &hd_upper_bound,     &hd_transform,        &hd_radix_sort,     &hd_segmented_sort, &hd_merge_sort,
};

static PyObject *run_by_name(PyObject *module, PyObject *const *args, size_t count, PyObject *keywords)
{
    enum { NAME, STREAM, NUMBERS, OPERANDS };
    bool is_whole = count >= OPERANDS && PyUnicode_Check(args[NAME]) && PyTuple_Check(args[NUMBERS]);
    for (int i = 0; is_whole && i < HD_COUNT(algorithms); i++)
        if (count == OPERANDS + (size_t)algorithms[i]->role_count &&
            PyUnicode_CompareWithASCIIString(args[NAME], algorithms[i]->name) == 0) {
            int answer = hd_py_run_algorithm(algorithms[i], args[STREAM], args[NUMBERS], args + OPERANDS);
            return answer < 0 ? NULL : PyLong_FromLong(answer);
        }
    return PyErr_Format(PyExc_TypeError, "no algorithm has that name and that number of operands");
}

static PyObject *run_sheltered(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    return hd_py_call_sheltered(run_by_name, module, args, (size_t)count, NULL);
}

int hd_py_add_algorithms(PyObject *module)
{
    static PyMethodDef functions[] = {{"run_algorithm", HD_METHOD(run_sheltered), METH_FASTCALL,
                                       "Takes an algorithm's name, a stream, a tuple of its counts and "
                                       "options, and an operand for each role."},
                                      {0}};
    return PyType_Ready(&hd_py_algorithm_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
