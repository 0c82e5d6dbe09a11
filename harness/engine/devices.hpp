#pragma once

#include <c10/core/Device.h>

#include <string>
#include <vector>

namespace locogym {

// The value of --devices: "auto" for every GPU or else the CPU, or a list such as "cuda:0,cuda:1", in
// which "cuda" alone is every GPU. Throws UsageError for a device that is not there.
std::vector<c10::Device> find_devices(const std::string& text);

}  // namespace locogym
