#include "results/scoring/regression.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>

#include "harness/base/text.hpp"
#include "results/scoring/statistics.hpp"

namespace locogym::results {
namespace {

double thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

constexpr size_t kSide = 128;
struct alignas(64) Square : std::array<float, kSide * kSide> {};

// In the CPU's widest vectors, as training is, so that the ratio of the two carries over between CPUs.
#if defined(__x86_64__)
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void multiply_squares(const Square& a, const Square& b, Square& product) {
  for (size_t i = 0; i < kSide; ++i) {
    std::array<float, kSide> row{};
    for (size_t k = 0; k < kSide; ++k) {
      for (size_t j = 0; j < kSide; ++j) row[j] += a[i * kSide + k] * b[k * kSide + j];
    }
    std::ranges::copy(row, &product[i * kSide]);
  }
}

// By the seed whose loss has moved the most. `tolerance` is a share of the baseline's loss.
Check loss_check(const std::string& strategy, std::span<const int64_t> seeds, const Measurement& now,
                 const Measurement& baseline, double tolerance) {
  std::vector<double> moves;
  for (size_t i = 0; i < seeds.size(); ++i) {
    const double before = baseline.val_loss[i];
    moves.push_back(now.val_loss[i] == before ? 0 : std::abs((now.val_loss[i] - before) / before));
  }
  const auto worst = std::ranges::max_element(moves) - moves.begin();
  return {strategy, "loss", moves[worst] <= tolerance,
          fmt::format("seed {}: {:.4f} against {:.4f}, {:.3f}% off; the margin is {}%", seeds[worst],
                      now.val_loss[worst], baseline.val_loss[worst], 100 * moves[worst], 100 * tolerance)};
}

Check speed_check(const std::string& strategy, const Measurement& now, const Measurement& baseline,
                  double margin) {
  if (now.kernels != baseline.kernels)
    return {strategy, "speed", true, "not compared: the baseline was accepted under another LOCOGYM_CPU"};
  return {strategy, "speed", !is_too_slow(now, baseline, margin),
          fmt::format("{:.2f} times the baseline's CPU time; the margin is {}", now.cost / baseline.cost,
                      margin)};
}

// All but plain ASCII is spelled out, since XML forbids some characters even as references.
std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte < 0x20 || byte >= 0x7F) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += std::string_view("&<>\"").find(c) == std::string_view::npos ? std::string(1, c)
                                                                             : fmt::format("&#{};", byte);
    }
  }
  return escaped;
}

}  // namespace

double time_calibration_kernel() {
  constexpr int kProducts = 600;
  Square a{};
  Square b{};
  Square product{};
  a.fill(1.0F / kSide);
  b.fill(1);
  const double began = thread_cpu_seconds();
  for (int repeat = 0; repeat < kProducts; repeat += 2) {
    multiply_squares(a, b, product);
    multiply_squares(a, product, b);
  }
  [[maybe_unused]] const volatile float kept = b.front();
  return thread_cpu_seconds() - began;
}

bool is_too_slow(const Measurement& now, const Measurement& baseline, double speed_margin) {
  return now.kernels == baseline.kernels && now.cost > speed_margin * baseline.cost;
}

std::vector<Check> compare_with_baseline(const std::string& strategy, std::span<const int64_t> seeds,
                                         const Measurement& now, const Measurement& baseline,
                                         double speed_margin) {
  constexpr double kLossTolerance = 0.0025;
  if (now.data_hash != baseline.data_hash) {
    return {{strategy, "data", false,
             fmt::format("the data's hash is {:.12}, and the baseline's was {:.12}", now.data_hash,
                         baseline.data_hash)}};
  }
  const auto [sent, expected] = std::ranges::mismatch(now.wire_bytes, baseline.wire_bytes);
  const bool same_bytes = sent == now.wire_bytes.end();
  return {{strategy, "bytes", same_bytes,
           fmt::format("{} bytes against {}", same_bytes ? now.wire_bytes.front() : *sent,
                       same_bytes ? baseline.wire_bytes.front() : *expected)},
          loss_check(strategy, seeds, now, baseline, kLossTolerance),
          speed_check(strategy, now, baseline, speed_margin)};
}

std::vector<Check> compare_across_kernels(const std::string& strategy, std::span<const int64_t> seeds,
                                          const Measurement& now, const Measurement& again,
                                          const Measurement& baseline, double speed_margin) {
  constexpr double kMagnifiedRounding = 0.05;
  const Check own = loss_check(strategy, seeds, now, baseline, kMagnifiedRounding);
  std::vector<Check> checks = compare_with_baseline(strategy, seeds, again, baseline, speed_margin);
  for (Check& check : checks) {
    check.message = "with the baseline's kernels, " + check.message;
    if (check.name == own.name && check.passed && !own.passed) check = own;
  }
  return checks;
}

std::string junit_xml(const std::string& baseline, const std::vector<Check>& checks) {
  std::string cases;
  for (const Check& check : checks) {
    cases += fmt::format("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
                         xml_text(check.strategy), check.name,
                         check.passed ? fmt::format("<system-out>{}</system-out>", xml_text(check.message))
                                      : fmt::format("<failure message=\"{}\"/>", xml_text(check.message)));
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\">\n{}  "
      "</testsuite>\n</testsuites>\n",
      xml_text(baseline), checks.size(), std::ranges::count(checks, false, &Check::passed), cases);
}

NightFigures figures_of(const Measurement& measurement) {
  return {std::reduce(measurement.wire_bytes.begin(), measurement.wire_bytes.end()),
          estimate_mean(measurement.val_loss).mean, measurement.cost};
}

}  // namespace locogym::results
