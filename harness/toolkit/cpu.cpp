#include "locogym/cpu.hpp"

#include <fmt/format.h>

#include <sched.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <stdexcept>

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

// Lent by core and not by thread, of which a run may have thousands. So it is also in that core's cache.
class GemmScratch {
 public:
  GemmScratch()
      : shelf_(shelves[static_cast<size_t>(sched_getcpu()) % shelves.size()].block),
        block_(shelf_.exchange(nullptr)) {
    if (block_ == nullptr) block_ = new Block;
  }
  GemmScratch(const GemmScratch&) = delete;
  GemmScratch& operator=(const GemmScratch&) = delete;
  ~GemmScratch() { delete shelf_.exchange(block_); }

  [[nodiscard]] float* data() const { return block_->floats.data(); }

 private:
  struct alignas(64) Block {
    std::array<float, kGemmScratch> floats;
  };
  struct alignas(64) Shelf {
    std::atomic<Block*> block;
  };

  static inline std::array<Shelf, 512> shelves{};
  std::atomic<Block*>& shelf_;
  Block* block_;
};

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet chosen = choose_instruction_set();
  return chosen;
}

std::string_view name_of(InstructionSet set) {
  if (set == InstructionSet::portable) return "portable";
  return set == InstructionSet::avx2 ? "avx2" : "avx512";
}

void gemm(const Gemm& product) {
  // For a few rows against a transposed b, packing would cost more than the product.
  const bool suits_dots =
      product.k == 0 || (product.m <= 2 && product.a.column_stride == 1 && product.b.row_stride == 1);
  suits_dots ? LOCOGYM_DISPATCH(cpu, gemm_by_dots)(product)
             : LOCOGYM_DISPATCH(cpu, gemm_with)(product, GemmScratch().data());
}

bool multiplies_bf16() {
#if defined(__x86_64__)
  return instruction_set() == InstructionSet::avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

void gemm_bf16(const Gemm& product) {
  const auto has_unit_stride = [](const MatrixView& view) {
    return view.row_stride == 1 || view.column_stride == 1;
  };
  if (!multiplies_bf16() || !has_unit_stride(product.a) || !has_unit_stride(product.b))
    throw std::invalid_argument(
        "gemm_bf16 needs multiplies_bf16(), and a stride of 1 in each factor; use gemm");
#if defined(__x86_64__)
  product.k == 0 ? gemm(product) : avx512::gemm_bf16_with(product, GemmScratch().data());
#endif
}

double sum_of_squares(const float* values, int64_t count) {
  return LOCOGYM_DISPATCH(cpu, sum_of_squares)(values, count);
}

bool all_finite(const float* values, int64_t count) {
  return LOCOGYM_DISPATCH(cpu, all_finite)(values, count);
}

}  // namespace locogym::cpu
