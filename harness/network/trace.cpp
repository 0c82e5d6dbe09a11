#include "harness/network/trace.hpp"

#include <zlib.h>

#include "locogym/error.hpp"

namespace locogym {
namespace {

enum class Code : uint8_t { step, model, strategy, issued, awaited, issued_in_context };

[[noreturn]] void damaged_trace() { throw UsageError("the run's stored trace is damaged; run it again"); }

// Unsigned LEB128.
void put_number(std::string& out, int64_t number) {
  auto value = static_cast<uint64_t>(number);
  for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
  out += static_cast<char>(value);
}

int64_t take_number(std::string_view& in) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 63 && !in.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(in.front());
    in.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return static_cast<int64_t>(value);
  }
  damaged_trace();
}

int64_t take_at_most(std::string_view& in, size_t most) {
  const int64_t value = take_number(in);
  if (static_cast<size_t>(value) > most) damaged_trace();
  return value;
}

template <class Number>
void put_list(std::string& out, const std::vector<Number>& list) {
  put_number(out, std::ssize(list));
  for (const Number number : list) put_number(out, number);
}

template <class Number>
std::vector<Number> take_list(std::string_view& in) {
  std::vector<Number> list(take_at_most(in, in.size()));
  for (Number& number : list) number = static_cast<Number>(take_number(in));
  return list;
}

}  // namespace

void append_event(std::string& events, const TraceEvent& event) {
  const auto put = [&](auto... numbers) { (put_number(events, static_cast<int64_t>(numbers)), ...); };
  if (const auto* computed = std::get_if<Computed>(&event)) {
    put(computed->in_model ? Code::model : Code::strategy, computed->nanoseconds);
  } else if (const auto* issued = std::get_if<Issued>(&event)) {
    const Call& call = issued->call;
    put(issued->context == 0 ? Code::issued : Code::issued_in_context, call.operation, call.group_size,
        call.rank, call.peer + 1, call.bytes);
    put_list(events, call.piece_bytes);
    put_list(events, issued->members);
    if (issued->context != 0) put(issued->context);
  } else if (const auto* awaited = std::get_if<Awaited>(&event)) {
    put(Code::awaited, awaited->call, awaited->source, awaited->source_call);
  } else {
    put(Code::step);
  }
}

TraceEvent TraceReader::next() {
  const auto small = [&] { return static_cast<int>(take_at_most(rest_, INT32_MAX)); };
  const auto code = static_cast<Code>(take_at_most(rest_, static_cast<size_t>(Code::issued_in_context)));
  if (code == Code::step) return StepBegins{};
  if (code == Code::awaited) return Awaited{take_number(rest_), small(), take_number(rest_)};
  if (code == Code::model || code == Code::strategy) return Computed{code == Code::model, take_number(rest_)};
  // Braces evaluate from left to right.
  return Issued{{static_cast<Operation>(take_at_most(rest_, kOperationNames.size() - 1)), small(), small(),
                 small() - 1, take_number(rest_), take_list<int64_t>(rest_)},
                take_list<int>(rest_),
                code == Code::issued ? 0 : take_number(rest_)};
}

std::string pack_trace(std::span<const std::string> events_by_node) {
  std::string plain;
  for (const std::string& events : events_by_node) {
    put_number(plain, std::ssize(events));
    plain += events;
  }
  std::string row;
  put_number(row, std::ssize(plain));
  const size_t header = row.size();
  uLongf size = compressBound(plain.size());
  row.resize(header + size);
  if (compress2(reinterpret_cast<Bytef*>(row.data() + header), &size,
                reinterpret_cast<const Bytef*>(plain.data()), plain.size(), Z_BEST_SPEED) != Z_OK) {
    throw std::runtime_error("zlib could not compress the trace");
  }
  row.resize(header + size);
  return row;
}

void unpack_trace(std::string_view row, std::span<std::string> events_by_node) {
  constexpr size_t kBestRatio = 1032;  // deflate's limit
  std::string plain(take_at_most(row, row.size() * kBestRatio), '\0');
  uLongf size = plain.size();
  if (uncompress(reinterpret_cast<Bytef*>(plain.data()), &size, reinterpret_cast<const Bytef*>(row.data()),
                 row.size()) != Z_OK) {
    damaged_trace();
  }
  std::string_view rest(plain.data(), size);
  for (std::string& events : events_by_node) {
    const auto length = static_cast<size_t>(take_number(rest));
    if (length > rest.size()) damaged_trace();
    events += rest.substr(0, length);
    rest.remove_prefix(length);
  }
  if (!rest.empty()) damaged_trace();
}

}  // namespace locogym
