#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "locogym/model.hpp"

namespace locogym {

// Where each of a model's tensors lies in a replica's flat buffers.
class Layout {
 public:
  struct Entry {
    TensorSpec spec;
    int64_t offset = 0;  // in the buffer of its kind; tables follow the dense parameters
    int64_t elements = 0;

    [[nodiscard]] bool is_trained() const {
      return spec.kind == TensorKind::parameter || spec.kind == TensorKind::row_sparse;
    }
  };

  // Throws UsageError for a repeated name or an impossible shape.
  explicit Layout(const std::vector<TensorSpec>& tensors);

  // By slot.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] std::vector<int> slots(TensorKind kind) const;
  [[nodiscard]] int64_t elements(TensorKind kind) const;
  [[nodiscard]] int64_t trained_elements() const {
    return elements(TensorKind::parameter) + elements(TensorKind::row_sparse);
  }

  // Of a PyTorch model: its modules' classes and settings, in a form that only Python strategies read.
  std::string layers;

 private:
  std::vector<Entry> entries_;
};

}  // namespace locogym
