// A Python strategy works on the replica's own memory, and yet its tensors behave as PyTorch's do.
//
// Each tensor is lent under a storage of its own. Once the model has let go of it, as by `p.grad = None` or
// `p.data = x`, the harness needs that memory again, while the strategy may have kept the old tensor. So the
// storage is then moved to a copy, and all its views follow.

#include <ATen/ATen.h>

#include "harness/host/extension/bindings.hpp"

namespace locogym {
namespace {

class Loan {
 public:
  explicit Loan(at::Tensor home) : home_(std::move(home)) {}

  at::Tensor lend() {
    // A kernel may round otherwise where a tensor is not aligned as LibTorch's own are.
    constexpr uintptr_t kAlignment = 64;
    if (home_.numel() == 0 || reinterpret_cast<uintptr_t>(home_.const_data_ptr()) % kAlignment != 0)
      return home_.clone();
    recall();
    const auto release = [](void* owner) { delete static_cast<at::Tensor*>(owner); };
    lent_ = at::Storage(at::Storage::use_byte_size_t(), home_.nbytes(),
                        {home_.data_ptr(), new at::Tensor(home_), release, home_.device()},
                        home_.storage().allocator(), /*resizable=*/true);
    auto loan = at::detail::make_tensor<c10::TensorImpl>(at::Storage(lent_), home_.key_set(), home_.dtype());
    loan.unsafeGetTensorImpl()->set_sizes_and_strides(home_.sizes(), home_.strides());
    return loan;
  }

  [[nodiscard]] bool is_like(const at::Tensor& tensor) const {
    return tensor.options().type_equal(home_.options()) && tensor.device() == home_.device() &&
           tensor.sizes() == home_.sizes();
  }

  [[nodiscard]] bool is(const at::Tensor& tensor) const {
    return lent_ && tensor.has_storage() && tensor.storage().is_alias_of(lent_) &&
           tensor.const_data_ptr() == home_.const_data_ptr() && tensor.dtype() == home_.dtype() &&
           tensor.sizes() == home_.sizes() && tensor.is_contiguous();
  }

  void recall() {
    const at::Storage lent = std::exchange(lent_, {});
    if (!lent || lent.use_count() == 1 || lent.data() != home_.const_data_ptr()) return;
    // Tensor.numpy() and mark_as_exported mark a storage so, and the array would not follow it.
    if (!lent.resizable())
      throw py::buffer_error("keeps a tensor of the model that NumPy or DLPack has seen");
    lent.set_data_ptr_noswap(home_.clone().storage().set_data_ptr({}));
  }

 private:
  at::Tensor home_;
  at::Storage lent_;
};

// python/locogym/host/model.py has the contract.
class Loans {
 public:
  explicit Loans(const std::vector<at::Tensor>& homes) : loans_(homes.begin(), homes.end()) {}

  at::Tensor lend(size_t place) { return loans_.at(place).lend(); }
  [[nodiscard]] bool is_lent(size_t place, const at::Tensor& tensor) const {
    return loans_.at(place).is(tensor);
  }

  std::vector<size_t> lend_as_gradients(const std::vector<at::Tensor>& parameters) {
    std::vector<size_t> left;
    for (size_t place = 0; place < loans_.size(); ++place) {
      const at::Tensor& parameter = parameters.at(place);
      if (parameter.is_leaf() && parameter.requires_grad() && !parameter.grad().defined() &&
          loans_[place].is_like(parameter)) {
        parameter.mutable_grad() = lend(place);
      } else {
        left.push_back(place);
      }
    }
    return left;
  }

  std::vector<size_t> recall_all_but(const std::vector<std::optional<at::Tensor>>& tensors) {
    std::vector<size_t> recalled;
    for (size_t place = 0; place < loans_.size(); ++place) {
      if (tensors.at(place) && is_lent(place, *tensors[place])) continue;
      loans_[place].recall();
      recalled.push_back(place);
    }
    return recalled;
  }

 private:
  std::vector<Loan> loans_;
};

}  // namespace

void bind_loans(py::module_& module) {
  module.def("mark_as_exported",
             [](const at::Tensor& tensor) { tensor.storage().unsafeGetStorageImpl()->set_resizable(false); });
  py::class_<Loans>(module, "Loans")
      .def(py::init<const std::vector<at::Tensor>&>())
      .def("lend", &Loans::lend)
      .def("is_lent", &Loans::is_lent)
      .def("lend_as_gradients", &Loans::lend_as_gradients)
      .def("recall_all_but", &Loans::recall_all_but);
}

}  // namespace locogym
