// libFuzzer's entry points. LOCOGYM_FUZZ names the target; without it, the names are printed.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets/targets.hpp"

namespace {
const locogym::test::FuzzTarget* chosen = nullptr;
}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("LOCOGYM_FUZZ");
  for (const auto& target : locogym::test::fuzz_targets()) {
    if (name != nullptr && target.name == name) chosen = &target;
  }
  if (chosen == nullptr) {
    for (const auto& target : locogym::test::fuzz_targets()) std::cout << target.name << '\n';
    std::exit(name == nullptr ? 0 : 2);
  }
  const std::filesystem::path corpus = "corpus/" + chosen->name;
  std::filesystem::create_directories(corpus);
  int number = 0;
  for (const std::string& seed : chosen->seeds())
    std::ofstream(corpus / ("seed-" + std::to_string(number++))) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
