#include "harness/base/python_helper.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/base/child_process.hpp"
#include "harness/base/installation.hpp"
#include "locogym/error.hpp"
#include "locogym/files.hpp"

namespace locogym {

PythonHelper::PythonHelper(const std::string& module, std::vector<std::string> arguments,
                           std::map<int, int> descriptors)
    : module_("locogym." + module), answer_(memory_file("")) {
  constexpr int kAnswer = 3;
  descriptors[kAnswer] = answer_.number();
  descriptors.emplace(STDOUT_FILENO, STDERR_FILENO);  // what a library prints is no result
  arguments.insert(arguments.begin(), {Installation::python(), "-P", "-B", "-m", module_});
  child_ = spawn({.arguments = std::move(arguments),
                  .environment = {{"PYTHONPATH", Installation::python_path()}},
                  .descriptors = std::move(descriptors)});
}

PythonHelper::~PythonHelper() {
  if (child_) waitpid(*child_, nullptr, 0);
}

Json PythonHelper::finish() {
  const Exit exit = wait_for_exit(std::exchange(child_, std::nullopt).value());
  const Json answer = Json::parse(read_bytes(fmt::format("/proc/self/fd/{}", answer_.number()), "the answer"),
                                  nullptr, /*allow_exceptions=*/false);
  if (answer.contains("refusal")) throw UsageError(answer["refusal"].get<std::string>());
  if (answer.contains("result")) return answer["result"];
  throw std::runtime_error(
      fmt::format("'{} -m {}' {}", Installation::python().string(), module_, exit.describe()));
}

}  // namespace locogym
