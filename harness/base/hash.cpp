#include "locogym/hash.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <stdexcept>
#include <vector>

#include "locogym/error.hpp"

namespace locogym {
namespace {

void require_digest(int status) {
  if (status != 1) throw std::runtime_error("OpenSSL could not compute a SHA-256");
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require_digest(EVP_DigestInit_ex(static_cast<EVP_MD_CTX*>(context_.get()), EVP_sha256(), nullptr));
}

Sha256& Sha256::add(const void* bytes, size_t size) {
  require_digest(EVP_DigestUpdate(static_cast<EVP_MD_CTX*>(context_.get()), bytes, size));
  return *this;
}

std::string Sha256::hex() {
  std::array<unsigned char, 32> digest{};
  require_digest(EVP_DigestFinal_ex(static_cast<EVP_MD_CTX*>(context_.get()), digest.data(), nullptr));
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string hash_of_file(const std::filesystem::path& file) {
  Sha256 hash;
  std::ifstream stream(file, std::ios::binary);
  std::vector<char> block(size_t{1} << 20U);
  while (stream.read(block.data(), std::ssize(block)).gcount() > 0) hash.add(block.data(), stream.gcount());
  if (!stream.eof()) throw UsageError(fmt::format("cannot read '{}'; check the path", file.string()));
  return hash.hex();
}

}  // namespace locogym
