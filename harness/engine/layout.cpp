#include "harness/engine/layout.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

namespace locogym {
namespace {

int64_t element_count(const TensorSpec& spec) {
  constexpr int64_t kMostElements = int64_t{1} << 40U;
  int64_t count = 1;
  for (const int64_t size : spec.shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > kMostElements) {
      throw UsageError(
          fmt::format("tensor '{}' has the shape [{}]; sizes must be 0 or more, and multiply to at most 2^40",
                      spec.name, fmt::join(spec.shape, ", ")));
    }
  }
  return count;
}

}  // namespace

Layout::Layout(const std::vector<TensorSpec>& tensors) {
  std::set<std::string> names;
  for (const TensorSpec& spec : tensors) {
    std::vector<std::string> own = spec.aliases;
    own.push_back(spec.name);
    for (const std::string& name : own) {
      if (!names.insert(name).second)
        throw UsageError(fmt::format("two tensors are named '{}'; rename one", name));
    }
    if (spec.kind == TensorKind::row_sparse && spec.shape.size() != 2) {
      throw UsageError(
          fmt::format("row-sparse table '{}' has {} axes; it needs 2", spec.name, spec.shape.size()));
    }
    entries_.push_back({spec, 0, element_count(spec)});
  }
  for (const TensorKind kind : {TensorKind::parameter, TensorKind::row_sparse, TensorKind::frozen,
                                TensorKind::buffer, TensorKind::counter}) {
    int64_t offset = kind == TensorKind::row_sparse ? elements(TensorKind::parameter) : 0;
    for (const int slot : slots(kind)) {
      entries_[slot].offset = offset;
      offset += entries_[slot].elements;
    }
  }
}

std::vector<int> Layout::slots(TensorKind kind) const {
  std::vector<int> found;
  for (int slot = 0; slot < std::ssize(entries_); ++slot) {
    if (entries_[slot].spec.kind == kind) found.push_back(slot);
  }
  return found;
}

int64_t Layout::elements(TensorKind kind) const {
  int64_t total = 0;
  for (const Entry& entry : entries_) total += entry.spec.kind == kind ? entry.elements : 0;
  return total;
}

}  // namespace locogym
