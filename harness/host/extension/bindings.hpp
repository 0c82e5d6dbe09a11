#pragma once

// The parts of the extension module, which python/locogym/native.py loads.

#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

namespace locogym {

namespace py = pybind11;

void bind_toolkit(py::module_& module);
void bind_loans(py::module_& module);
void bind_interpreter(py::module_& module);

}  // namespace locogym
