#include "results/store/claims.hpp"

namespace locogym::results {

bool Claims::take(const std::string& identity) {
  constexpr int64_t kLapseSeconds = 120;
  const auto is_free = [&] {
    const Json holder =
        database_.value("SELECT owner FROM claim_rows WHERE identity = ? AND renewed_at > unixepoch() - ?",
                        {identity, kLapseSeconds});
    return holder.is_null() || has_ended(holder);
  };
  if (!is_free()) return false;  // as a waiting study mostly finds, without taking the write lock
  bool taken = false;
  database_.transaction([&] {
    taken = is_free();
    if (taken)
      database_.execute("INSERT OR REPLACE INTO claim_rows VALUES (?, ?, unixepoch())", {identity, owner_});
  });
  return taken;
}

void Claims::release(const std::string& identity) {
  database_.execute("DELETE FROM claim_rows WHERE identity = ? AND owner = ?", {identity, owner_});
}

void Claims::renew() {
  const auto now = std::chrono::steady_clock::now();
  if (now - renewed_ < std::chrono::seconds(10)) return;
  renewed_ = now;
  database_.execute("UPDATE claim_rows SET renewed_at = unixepoch() WHERE owner = ?", {owner_});
}

}  // namespace locogym::results
