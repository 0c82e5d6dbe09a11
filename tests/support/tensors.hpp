#pragma once

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <functional>

namespace locogym::test {

inline testing::AssertionResult close(const at::Tensor& got, const at::Tensor& expected,
                                      double tolerance = 0) {
  if (got.defined() && got.sizes() == expected.sizes() && got.dtype() == expected.dtype() &&
      (tolerance == 0 ? got.equal(expected) : got.allclose(expected, 0, tolerance))) {
    return testing::AssertionSuccess();
  }
  if (!got.defined()) return testing::AssertionFailure() << "got no tensor";
  return testing::AssertionFailure() << "got " << got.sizes() << "\n"
                                     << got.flatten().slice(0, 0, 12) << "\nexpected " << expected.sizes()
                                     << "\n"
                                     << expected.flatten().slice(0, 0, 12);
}

// The message of what `work` throws.
inline std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

template <class... Parts>
auto mentions(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(parts)..., testing::A<std::string>());
}

}  // namespace locogym::test
