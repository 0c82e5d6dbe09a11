#pragma once

#include <map>
#include <string>

#include "harness/comm/cluster.hpp"
#include "harness/plugins/code.hpp"

namespace locogym {

// The code of a run's strategy, model and data, by those words.
using RunCode = std::map<std::string, Code>;

// As the key `code` of a run's environment has it.
Json json_of(const RunCode& code, int harness_revision);

// Whether a file that was read is a program, which no run may mix versions of, rather than something that
// a program opened.
bool is_source_file(const Code& code, const std::string& name);

// Tells each rank what the others' Python has read. Returns a source file of which they read different
// versions, if there is one. Every rank must call it.
std::optional<std::string> pool_files_read(const RunCode& code, Cluster& cluster);

}  // namespace locogym
