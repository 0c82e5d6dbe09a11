#pragma once

// Every codec and its helpers. docs/strategies.md shows how they combine.

#include "locogym/codecs/bits.hpp"
#include "locogym/codecs/codec.hpp"
#include "locogym/codecs/low_rank.hpp"
#include "locogym/codecs/quantisers.hpp"
#include "locogym/codecs/tiling.hpp"
#include "locogym/codecs/top_k.hpp"
