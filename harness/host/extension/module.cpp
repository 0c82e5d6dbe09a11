#include "harness/host/extension/bindings.hpp"

PYBIND11_MODULE(_native, module) {
  pybind11::register_local_exception_translator([](std::exception_ptr cause) {
    try {
      std::rethrow_exception(std::move(cause));
    } catch (const c10::Error& error) {  // its what() would add a C++ backtrace
      PyErr_SetString(PyExc_RuntimeError, error.what_without_backtrace());
    }
  });
  locogym::bind_toolkit(module);
  locogym::bind_loans(module);
  locogym::bind_interpreter(module);
}
