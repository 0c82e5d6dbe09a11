#pragma once

// How the records of results/ go into an archive.

#include "harness/comm/archive.hpp"
#include "results/store/records.hpp"

namespace locogym::results {

template <class Archive>
void fields(Archive& archive, Traffic& value) {
  archive(value.calls, value.bytes);
}
template <class Archive>
void fields(Archive& archive, CurvePoint& value) {
  archive(value.name, value.value);
}
template <class Archive>
void fields(Archive& archive, NodeReport& value) {
  archive(value.loss, value.learning_rate, value.traffic, value.trace, value.curves, value.log);
}

}  // namespace locogym::results
