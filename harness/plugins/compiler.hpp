#pragma once

// The one-file build.

#include <cstdint>
#include <filesystem>
#include <string>

#include "harness/base/child_process.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/plugins/code.hpp"

namespace locogym {

// What a component's name stands for, by its extension in either case.
enum class Form : uint8_t { other, cpp, library, python, json, hub };

Form form_of(const std::string& name);
inline bool is_native(Form form) { return form == Form::cpp || form == Form::library; }

// The bytes of an author's source file. Throws UsageError as read_bytes does, or if it is too long to be one.
std::string read_source(const std::string& name, std::string_view what);

struct PluginFile {
  std::filesystem::path library;
  Code code;
};

// The user's headers that a C++ source would be built from now, by the preprocessor alone. None if it fails.
FileHashes present_headers(const Code& code);

// Compiles `text`, which the user calls `name`, into the existing file `output`. It may write in `work`.
using SandboxedCompiler = Finished (*)(const std::filesystem::path& name, const std::string& text,
                                       const TemporaryFolder& work, const std::filesystem::path& output);

// The library for a native file, none of whose code has run. A source is compiled against the installed
// headers, or found in the user's cache by its content and the toolchain. Throws UsageError with all
// that the compiler said.
PluginFile plugin_file(const std::string& name, SandboxedCompiler in_sandbox = nullptr);

}  // namespace locogym
