#include "harness/run/selftest.hpp"

#include <fmt/format.h>

#include <thread>

#include "harness/base/child_process.hpp"
#include "harness/base/exit_status.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/resources.hpp"
#include "harness/base/signals.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/engine/devices.hpp"
#include "harness/host/python.hpp"
#include "harness/run/machine.hpp"
#include "locogym/files.hpp"

namespace locogym {
namespace {

// As python/locogym/selftest/__main__.py reads it.
Json selftest_orders(const SelftestRequest& request) {
  Json machine = describe_machine();
  machine["cores"] = available_cores();
  for (const at::Device device : find_devices(request.devices)) machine["devices"].push_back(device.str());
  return {{"machine", machine},
          {"only", request.only},
          {"seconds", request.seconds},
          {"program", Installation::program()},
          {"launcher", Installation::launcher()},
          {"cases", Installation::shared() / "cases"}};
}

Exit run_unless_interrupted(const Command& command, const std::atomic<bool>& interrupted) {
  ChildProcess child(command);
  while (!interrupted) {
    if (const std::optional<Exit> exit = child.ended()) return *exit;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  throw std::runtime_error("the self-test was stopped by a signal, and wrote no report");
}

}  // namespace

Json run_selftest(const SelftestRequest& request) {
  const std::string orders = dump(selftest_orders(request));
  const std::atomic<bool>& interrupted = catch_interrupts();  // so that the folder is always removed
  const TemporaryFolder folder;
  const std::filesystem::path answer_file = folder.path() / "answer.json";
  const Command command{.arguments = {std::filesystem::absolute(Installation::python()), "-P", "-B", "-m",
                                      "locogym.selftest", folder.write("orders.json", orders), answer_file},
                        .environment = {{"PYTHONPATH", Installation::python_path()}}};
  const Exit exit = run_unless_interrupted(command, interrupted);
  if (!std::filesystem::exists(answer_file)) {
    throw std::runtime_error(
        fmt::format("the self-test did not end: '{}' {}. It needs NumPy and PyTorch; LOCOGYM_PYTHON names "
                    "another Python.",
                    command.arguments.front(), exit.describe()));
  }
  Json answer = Json::parse(read_bytes(answer_file, "the self-test's report"));
  if (exit.status == kBadInput) throw UsageError(answer.at("refusal").get<std::string>());
  return answer;
}

}  // namespace locogym
