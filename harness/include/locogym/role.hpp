#pragma once

#include <cstdint>

namespace locogym {

// What a parameter does in its model. Methods such as Muon and Dion treat only `hidden` as matrices.
// A head tied to the token table is an `embedding`.
enum class Role : uint8_t { embedding, hidden, head, vector };

}  // namespace locogym
