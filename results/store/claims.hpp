#pragma once

#include <unistd.h>

#include <chrono>
#include <string>

#include "harness/base/process_identity.hpp"
#include "results/store/store.hpp"

namespace locogym::results {

// Which process is making which run, so that studies on one database share their work. A claim lapses when
// its process is seen to have ended, or when it has not been renewed for two minutes.
class Claims {
 public:
  explicit Claims(Store& store) : database_(store.database()) {}

  // False if a process, this one included, holds it.
  bool take(const std::string& identity);
  void release(const std::string& identity);
  // Call it often; it writes seldom.
  void renew();

 private:
  Database& database_;
  std::string owner_ = identity_of(getpid());
  std::chrono::steady_clock::time_point renewed_ = std::chrono::steady_clock::now();
};

}  // namespace locogym::results
