#include "datasets/downloading/download.hpp"

#include <curl/curl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <thread>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/progress.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/python_helper.hpp"
#include "locogym/error.hpp"
#include "locogym/hash.hpp"

namespace locogym::datasets {
namespace {

using OpenFile = std::unique_ptr<FILE, int (*)(FILE*)>;

class DownloadProgress {
 public:
  explicit DownloadProgress(curl_off_t resumed_at) : resumed_at_(resumed_at) {}

  static int update(void* self, curl_off_t total, curl_off_t done, curl_off_t /*upload*/,
                    curl_off_t /*uploaded*/) {
    static_cast<DownloadProgress*>(self)->show(total, done);
    return 0;
  }

 private:
  void show(curl_off_t total, curl_off_t done) {
    if (done == shown_bytes_ || (done != total && !line_.is_due())) return;
    shown_bytes_ = done;
    const auto megabytes = [&](curl_off_t bytes) { return static_cast<double>(resumed_at_ + bytes) / 1e6; };
    const std::string whole = total > 0 ? fmt::format(" of {:.1f}", megabytes(total)) : "";
    line_.show(fmt::format("{:.1f}{} MB", megabytes(done), whole));
  }

  curl_off_t resumed_at_;
  ProgressLine line_;
  curl_off_t shown_bytes_ = 0;
};

struct TransferFailure {
  std::string reason;
  bool may_pass = true;       // whether it is worth trying again
  bool must_restart = false;  // what has been received is of no use
};

// Appends the rest of the file to the `received` bytes that `partial` has.
std::optional<TransferFailure> transfer(const std::string& address, FILE* partial, curl_off_t received) {
  const std::unique_ptr<CURL, void (*)(CURL*)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = owner.get();
  if (curl == nullptr) throw std::runtime_error("libcurl could not start");
  std::array<char, CURL_ERROR_SIZE> detail{};
  DownloadProgress progress(received);
  curl_easy_setopt(curl, CURLOPT_URL, address.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "locogym");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 30L);
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, received);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, partial);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, DownloadProgress::update);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &progress);
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const char* bundle = std::getenv(variable)) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  }
  const CURLcode code = curl_easy_perform(curl);
  if (std::fflush(partial) != 0 || code == CURLE_WRITE_ERROR)
    return TransferFailure{"cannot write to the cache: " + std::generic_category().message(errno), false};
  if (code == CURLE_OK) return std::nullopt;
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  const bool cannot_resume = code == CURLE_RANGE_ERROR || status == 416;
  const bool is_refused = status >= 400 && status < 500 && status != 408 && status != 429 && !cannot_resume;
  const bool is_malformed = code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT;
  return TransferFailure{detail[0] != '\0' ? detail.data() : curl_easy_strerror(code),
                         !is_refused && !is_malformed, cannot_resume};
}

// Held until it is closed, or the process ends.
OpenFile locked_for_appending(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  OpenFile file(std::fopen(path.c_str(), "abe"), std::fclose);
  if (!file) {
    throw UsageError(fmt::format("cannot write '{}': {}. XDG_CACHE_HOME names another folder for the cache",
                                 path.string(),
                                 error ? error.message() : std::generic_category().message(errno)));
  }
  if (flock(fileno(file.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    print_message(fmt::format("waiting for another process to download '{}'", path.stem().string()));
    flock(fileno(file.get()), LOCK_EX);
  }
  return file;
}

void download_from_hub(const RemoteFile& file) {
  print_message(fmt::format("downloading {} to '{}'", file.address, file.place.string()));
  PythonHelper("hub", {"download", file.hub_repository, file.hub_kind, file.place.filename(),
                       file.place.parent_path()})
      .finish();
  try {
    file.check(file.place);
  } catch (const UsageError&) {
    std::filesystem::remove(file.place);
    throw;
  }
}

void download(const RemoteFile& file) {
  if (!file.hub_repository.empty()) return download_from_hub(file);
  constexpr int kMostFruitlessTries = 4;
  const std::filesystem::path partial = file.place.string() + ".partial";
  const OpenFile output = locked_for_appending(partial);
  if (std::filesystem::exists(file.place)) {  // another process has finished it meanwhile
    std::filesystem::remove(partial);
    return;
  }
  print_message(fmt::format("downloading {} to '{}'", file.address, file.place.string()));
  uintmax_t furthest = 0;
  for (int fruitless = 0;;) {
    const uintmax_t received = std::filesystem::file_size(partial);
    std::optional<TransferFailure> failure =
        transfer(file.address, output.get(), static_cast<curl_off_t>(received));
    try {
      if (!failure) {
        file.check(partial);
        std::filesystem::rename(partial, file.place);
        return;
      }
    } catch (const UsageError& wrong) {
      // What an earlier try left may have been the bad part.
      failure = TransferFailure{wrong.what(), received > 0, true};
    }
    if (failure->must_restart) std::filesystem::resize_file(partial, 0);
    const uintmax_t reached = std::filesystem::file_size(partial);
    fruitless = reached > std::max(furthest, received) ? 0 : fruitless + 1;
    furthest = std::max({furthest, received, reached});
    if (!failure->may_pass || fruitless == kMostFruitlessTries) throw UsageError(failure->reason);
    print_message(fmt::format("  {}; trying again from byte {}", failure->reason, reached));
    std::this_thread::sleep_for(std::chrono::milliseconds(100U << static_cast<unsigned>(fruitless)));
  }
}

std::string what_to_put_where(const std::vector<RemoteFile>& files) {
  std::string text = "To work offline, fetch each file elsewhere and put it in its place:";
  for (const RemoteFile& file : files) {
    if (std::error_code ignored; !std::filesystem::exists(file.place, ignored))
      text += fmt::format("\n  {}\n    as {}", file.address, file.place.string());
  }
  return text;
}

}  // namespace

void fetch(const std::vector<RemoteFile>& files) {
  for (const RemoteFile& file : files) {
    std::error_code ignored;
    const bool is_cached = std::filesystem::exists(file.place, ignored);
    try {
      is_cached ? file.check(file.place) : download(file);
    } catch (const UsageError& error) {
      if (is_cached)
        throw UsageError(
            fmt::format("{}\nDelete it to have {} downloaded again.", error.what(), file.address));
      throw UsageError(
          fmt::format("cannot download {}: {}\n{}", file.address, error.what(), what_to_put_where(files)));
    }
  }
}

std::function<void(const std::filesystem::path&)> has_sha256(std::string sha256,
                                                             std::string unpacked_sha256) {
  return [sha256 = std::move(sha256),
          unpacked = std::move(unpacked_sha256)](const std::filesystem::path& file) {
    const std::string found = Sha256().add(map_stored(file).view).hex();
    if (found == sha256 || (!unpacked.empty() && Sha256().add(read_unpacked(file)).hex() == unpacked)) return;
    throw UsageError(fmt::format("{} has the SHA-256 {}, and should have {}.", named(file), found, sha256));
  };
}

}  // namespace locogym::datasets
