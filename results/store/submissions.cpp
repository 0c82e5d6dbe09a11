#include "results/store/submissions.hpp"

#include <fmt/format.h>

#include "harness/base/text.hpp"
#include "locogym/error.hpp"

namespace locogym::results {
namespace {

void require_short_line(std::string_view flag, const std::string& text) {
  constexpr size_t kLongest = 100;
  if (text.empty() || text.size() > kLongest || printable(text) != text || text.front() == ' ' ||
      text.back() == ' ') {
    throw UsageError(
        fmt::format("{} '{}' must be 1 to {} bytes of printable text, with no space at either end", flag,
                    text, kLongest));
  }
}

}  // namespace

void require_acceptable(const Submission& submission) {
  require_short_line("--name", submission.name);
  if (submission.author) require_short_line("--author", *submission.author);
  if (submission.source.size() > kMostSourceBytes) {
    throw UsageError(
        fmt::format("the source has {} bytes, and a submission may have {}. Shorten it; it may not carry "
                    "weights or data.",
                    submission.source.size(), kMostSourceBytes));
  }
}

std::string source_of_submission(Store& store, int64_t id) {
  return store.database().value("SELECT source FROM submissions WHERE id = ?", {id});
}

Json find_submission(Store& store, const Submission& submission) {
  const Json rows = store.database().rows(
      "SELECT id, name, version, author, language, sha256, submitted_at FROM submissions "
      "WHERE name = ? AND sha256 = ?",
      {submission.name, submission.sha256});
  return rows.empty() ? Json() : rows.front();
}

Json add_submission(Store& store, const Submission& submission) {
  require_acceptable(submission);
  Json row;
  store.database().transaction([&] {
    const bool is_new = find_submission(store, submission).is_null();
    if (is_new) {
      store.database().execute(
          "INSERT INTO submission_rows (name, version, author, language, source, sha256) "
          "SELECT ?1, coalesce(max(version), 0) + 1, ?2, ?3, ?4, ?5 FROM submission_rows WHERE name = ?1",
          {submission.name, or_null(submission.author), submission.language, Blob{submission.source},
           submission.sha256});
    }
    row = find_submission(store, submission);
    row["is_new"] = is_new;
  });
  return row;
}

}  // namespace locogym::results
