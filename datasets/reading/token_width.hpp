#pragma once

// A file without a header does not say what type its tokens have, but its bytes mostly give that away.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace locogym::datasets {

struct TokenType {
  std::string_view name;
  int width;  // bytes
  bool is_signed;
};

inline constexpr std::array<TokenType, 8> kTokenTypes{{{"uint8", 1, false},
                                                       {"int8", 1, true},
                                                       {"uint16", 2, false},
                                                       {"int16", 2, true},
                                                       {"uint32", 4, false},
                                                       {"int32", 4, true},
                                                       {"uint64", 8, false},
                                                       {"int64", 8, true}}};

// The type in which one data set's bare files are read, and the check that their bytes bear it out.
class BareTokens {
 public:
  // Without a type from the user, the files must evidently be uint16.
  explicit BareTokens(std::optional<TokenType> given = std::nullopt) : given_(given) {}

  [[nodiscard]] TokenType type() const { return given_.value_or(TokenType{"uint16", 2, false}); }
  // Throws UsageError, naming `source` and the likely type, if the file is evidently of another.
  void inspect(std::string_view bytes, const std::string& source);
  // Call it after the last file: it judges together those too short to tell alone, and throws as inspect()
  // does. Returns a warning if the user's type was doubtful, but might be right.
  std::optional<std::string> conclude();

 private:
  // Returns whether the sample told anything.
  bool judge(std::string_view sample, const std::string& source);

  std::optional<TokenType> given_;
  bool is_confirmed_ = false;
  std::string undecided_;  // samples of the files that told nothing, end to end
  std::string first_undecided_;
  std::optional<std::string> warning_;
};

}  // namespace locogym::datasets
