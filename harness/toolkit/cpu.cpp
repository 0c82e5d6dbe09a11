#include "locogym/cpu.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "harness/toolkit/kernels/kernels.hpp"
#include "locogym/options.hpp"

namespace locogym::cpu {
InstructionSet best_instruction_set() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return InstructionSet::portable;
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return wide ? InstructionSet::avx512 : InstructionSet::avx2;
#else
  return InstructionSet::portable;
#endif
}

namespace {

InstructionSet choose_instruction_set() {
  const InstructionSet best = best_instruction_set();
  const char* asked = std::getenv("LOCOGYM_CPU");
  if (asked == nullptr || *asked == '\0') return best;
  std::vector<std::string> supported;
  for (const InstructionSet set : {InstructionSet::portable, InstructionSet::avx2, InstructionSet::avx512}) {
    if (set > best) break;
    if (name_of(set) == asked) return set;
    supported.emplace_back(name_of(set));
  }
  throw UsageError(
      fmt::format("LOCOGYM_CPU={} is not available on this CPU. {}", asked, suggest(asked, supported)));
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet chosen = choose_instruction_set();
  return chosen;
}

std::string_view name_of(InstructionSet set) {
  if (set == InstructionSet::portable) return "portable";
  return set == InstructionSet::avx2 ? "avx2" : "avx512";
}

void gemm(const Gemm& product) { LOCOGYM_DISPATCH(cpu, gemm)(product); }

double sum_of_squares(const float* values, int64_t count) {
  return LOCOGYM_DISPATCH(cpu, sum_of_squares)(values, count);
}

bool all_finite(const float* values, int64_t count) {
  return LOCOGYM_DISPATCH(cpu, all_finite)(values, count);
}

}  // namespace locogym::cpu
