#include "harness/studies/secret.hpp"

#include <fmt/format.h>

#include "harness/base/json_input.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {
namespace {

// 52 bits, which any JSON reader keeps exactly. One such number tells nothing about another.
int64_t derived_from(const std::string& secret, const std::string& purpose) {
  return std::stoll(Sha256().add(secret).add(purpose).hex().substr(0, 13), nullptr, 16);
}

}  // namespace

std::string digest_of_secret(const std::string& file) {
  constexpr size_t kShortestSecret = 16;
  std::string secret = read_text(file, "secret file");
  std::erase_if(secret, [](unsigned char c) { return std::isspace(c) != 0; });
  if (secret.size() < kShortestSecret) {
    throw UsageError(fmt::format(
        "secret file '{}' has {} characters, and needs at least {}; `openssl rand -hex 32` makes one", file,
        secret.size(), kShortestSecret));
  }
  return Sha256().add(secret).hex();
}

int64_t secret_seed(const std::string& digest, int64_t seed) {
  return derived_from(digest, fmt::format("seed {}", seed));
}

Json with_secret_vocabulary(const std::string& digest, Json request) {
  const Spec data = spec_from_json(request["data"], "'data'");
  request["data"] = {{"name", data.name}, {"options", data.settings}};
  request["data"]["options"]["permute_vocabulary"] = derived_from(digest, "vocabulary");
  return request;
}

}  // namespace locogym
