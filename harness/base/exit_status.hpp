#pragma once

namespace locogym {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;  // a run or a check
inline constexpr int kBadInput = 2;

}  // namespace locogym
