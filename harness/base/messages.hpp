#pragma once

// What is said on standard error, beside a command's result. Control characters are escaped.

#include <string>
#include <string_view>

namespace locogym {

void print_message(std::string_view text);
void print_warning(std::string_view text);

// For what every opening of a model or of data would repeat. A job says it once, however many ranks it has,
// and a study once, however many runs.
void print_once(const std::string& text);
// Silences print_once, as in a further rank of a job or a child of a study. Returns the former setting.
bool mute_repeated_messages(bool muted);

}  // namespace locogym
