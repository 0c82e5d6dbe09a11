#include "locogym/fast_path.hpp"

namespace locogym {
namespace {

thread_local int plain_path_guards = 0;

}  // namespace

PlainPathGuard::PlainPathGuard() { ++plain_path_guards; }
PlainPathGuard::~PlainPathGuard() { --plain_path_guards; }

bool takes_fast_path(const at::Tensor& tensor) { return tensor.is_cpu() && plain_path_guards == 0; }

}  // namespace locogym
