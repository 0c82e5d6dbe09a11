#pragma once

// Quantities as people type them. Each throws UsageError, opening with `what`, for anything else.

#include <string_view>

namespace locogym {

// 100Mbit, 1 Gbit/s, 100Mbps or 12.5MB/s, as bytes a second. Above zero.
double parse_bandwidth(std::string_view text, std::string_view what);
// 2s, 20ms or 10us, as seconds. Only 0 needs no unit.
double parse_duration(std::string_view text, std::string_view what);
// 1500, 20kB or 1.5GB, in powers of 1,000.
double parse_bytes(std::string_view text, std::string_view what);

}  // namespace locogym
