#pragma once

// The Python package drives this program, and shows progress, errors and figures in its own way. It hears of
// them as lines of JSON in a file (python/locogym/api/program.py).

#include <string>

#include "harness/base/json.hpp"

namespace locogym {

// Takes the file from $LOCOGYM_DRIVER, which no child inherits. This process then ends with the driver.
// Call it before any thread starts.
void find_driver();
// Whether the driver started this very process, and so presents its errors and pages.
bool is_driven();

// Empty if there is none. A study's child, which reports only its progress, is given its parent's.
const std::string& driver_file();
void report_progress_to(const std::string& file);

// `news` goes as {"event": event, ...}. It does nothing if there is no file.
void tell_driver(const char* event, Json news);

}  // namespace locogym
