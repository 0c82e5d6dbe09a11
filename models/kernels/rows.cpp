#include "models/kernels/rows.hpp"

namespace locogym::models::LOCOGYM_ISA {
namespace {

using namespace simd::LOCOGYM_ISA;

constexpr float kNormEpsilon = 1e-5F;
constexpr float kLowest = -3.0e38F;

struct WithSlope {
  Floats value;
  Floats slope;
};

// x·Φ(x). The tail of Φ is Abramowitz and Stegun's formula 7.1.26, good to 1e-7; its exponential is
// also the density, which the slope needs.
WithSlope exact_gelu(Floats x) {
  const Floats bell = exp(x * x * -0.5F);
  const Floats t = 1.0F / (1.0F + abs(x) * (0.3275911F * 0.70710678F));
  const Floats tail =
      bell * t *
      (0.127414796F + t * (-0.142248368F + t * (0.7107068705F + t * (-0.7265760135F + t * 0.5307027145F))));
  const Floats below = x < 0 ? tail : 1.0F - tail;
  return {x * below, below + x * bell * 0.39894228F};
}

// x·(1 + tanh u)/2, which is x·sigmoid(2u), for u = √(2/π)·(x + 0.044715x³).
WithSlope tanh_gelu(Floats x) {
  constexpr float kLinear = 1.5957691216F;
  constexpr float kCubic = kLinear * 0.044715F;
  const Floats gate = 1.0F / (1.0F + exp(min(splat(80), -x * (kLinear + kCubic * x * x))));
  return {x * gate, gate + x * gate * (1.0F - gate) * (kLinear + 3 * kCubic * x * x)};
}

template <WithSlope (*Form)(Floats)>
void apply_with_slope(Rows x, Rows slope) {
  for (int64_t row = 0; row < x.count; ++row) {
    float* values = x[row];
    float* slopes = slope[row];
    sweep(x.width, [&](auto part) {
      const WithSlope result = Form(part.get(values));
      part.put(values, result.value);
      part.put(slopes, result.slope);
    });
  }
}

int64_t end_of_block(int64_t row) { return (row / kCausalBlock + 1) * kCausalBlock; }

// The vector at `at` of row `row`, with `fill` in the lanes that lie in its future.
Floats past_only(const float* values, int64_t at, int64_t row, float fill) {
  return lane_numbers() <= static_cast<int32_t>(row - at) ? load(values + at) : splat(fill);
}

}  // namespace

void add_and_normalise(Rows x, Rows branch, const float* weight, const float* bias, Rows unit,
                       float* inverse_deviation, Rows y) {
  const float per_element = 1.0F / static_cast<float>(x.width);
  for (int64_t row = 0; row < x.count; ++row) {
    float* values = x[row];
    Floats sum{};
    sweep(x.width, [&](auto part) {
      const Floats v = branch.data != nullptr ? part.get(values) + part.get(branch[row]) : part.get(values);
      part.put(values, v);
      sum += v;
    });
    const float mean = sum_lanes(sum) * per_element;
    Floats squares{};
    sweep(x.width, [&](auto part) {
      const Floats centred = part.get(values, mean) - mean;
      squares += centred * centred;
    });
    const float factor = inverse_deviation[row] =
        1.0F / __builtin_sqrtf(sum_lanes(squares) * per_element + kNormEpsilon);
    sweep(x.width, [&](auto part) {
      const Floats normalised = (part.get(values) - mean) * factor;
      part.put(unit[row], normalised);
      part.put(y[row], normalised * part.get(weight) + part.get(bias));
    });
  }
}

void normalise_backward(Rows dy, Rows unit, const float* inverse_deviation, const float* weight, Rows dx,
                        float* d_weight, float* d_bias) {
  const float per_element = 1.0F / static_cast<float>(dy.width);
  for (int64_t row = 0; row < dy.count; ++row) {
    Floats sum{};
    Floats along_unit{};
    sweep(dy.width, [&](auto part) {
      const Floats d_unit = part.get(dy[row]) * part.get(weight);
      sum += d_unit;
      along_unit += d_unit * part.get(unit[row]);
    });
    const float mean = sum_lanes(sum) * per_element;
    const float projection = sum_lanes(along_unit) * per_element;
    const float factor = inverse_deviation[row];
    sweep(dy.width, [&](auto part) {
      const Floats d = part.get(dy[row]);
      const Floats u = part.get(unit[row]);
      part.put(dx[row], part.get(dx[row]) + (d * part.get(weight) - mean - u * projection) * factor);
      part.put(d_weight, part.get(d_weight) + d * u);
      part.put(d_bias, part.get(d_bias) + d);
    });
  }
}

void add_and_rms_normalise(Rows x, Rows branch, const float* weight, float epsilon, Rows unit,
                           float* inverse_deviation, Rows y) {
  const float per_element = 1.0F / static_cast<float>(x.width);
  for (int64_t row = 0; row < x.count; ++row) {
    float* values = x[row];
    Floats squares{};
    sweep(x.width, [&](auto part) {
      const Floats v = branch.data != nullptr ? part.get(values) + part.get(branch[row]) : part.get(values);
      part.put(values, v);
      squares += v * v;
    });
    const float factor = inverse_deviation[row] =
        1.0F / __builtin_sqrtf(sum_lanes(squares) * per_element + epsilon);
    sweep(x.width, [&](auto part) {
      const Floats normalised = part.get(values) * factor;
      part.put(unit[row], normalised);
      part.put(y[row], normalised * part.get(weight));
    });
  }
}

void rms_normalise_backward(Rows dy, Rows unit, const float* inverse_deviation, const float* weight, Rows dx,
                            float* d_weight) {
  const float per_element = 1.0F / static_cast<float>(dy.width);
  for (int64_t row = 0; row < dy.count; ++row) {
    Floats along_unit{};
    sweep(dy.width,
          [&](auto part) { along_unit += part.get(dy[row]) * part.get(weight) * part.get(unit[row]); });
    const float projection = sum_lanes(along_unit) * per_element;
    const float factor = inverse_deviation[row];
    sweep(dy.width, [&](auto part) {
      const Floats d = part.get(dy[row]);
      const Floats u = part.get(unit[row]);
      part.put(dx[row], part.get(dx[row]) + (d * part.get(weight) - u * projection) * factor);
      part.put(d_weight, part.get(d_weight) + d * u);
    });
  }
}

void rotate(Rows x, Rows cosines, Rows sines, float direction) {
  const int64_t half = cosines.width;
  for (int64_t row = 0; row < x.count; ++row) {
    const int64_t position = row % cosines.count;
    sweep(half, [&](auto part) {
      const Floats cosine = part.get(cosines[position]);
      const Floats sine = part.get(sines[position]) * direction;
      for (float* head = x[row]; head < x[row] + x.width; head += 2 * half) {
        const Floats first = part.get(head);
        const Floats second = part.get(head + half);
        part.put(head, first * cosine - second * sine);
        part.put(head + half, second * cosine + first * sine);
      }
    });
  }
}

void swiglu(Rows gate, Rows up, Rows y) {
  for (int64_t row = 0; row < gate.count; ++row) {
    float* gates = gate[row];
    float* ups = up[row];
    float* outputs = y[row];
    sweep(gate.width, [&](auto part) {
      const Floats g = part.get(gates);
      const Floats u = part.get(ups);
      const Floats sigmoid = 1.0F / (1.0F + exp(min(splat(80), -g)));
      const Floats silu = g * sigmoid;
      part.put(outputs, silu * u);
      part.put(gates, (sigmoid + silu * (1.0F - sigmoid)) * u);
      part.put(ups, silu);
    });
  }
}

void swiglu_backward(Rows gate, Rows up, Rows dy) {
  for (int64_t row = 0; row < gate.count; ++row) {
    float* gates = gate[row];
    float* ups = up[row];
    sweep(gate.width, [&](auto part) {
      const Floats d = part.get(dy[row]);
      part.put(gates, part.get(gates) * d);
      part.put(ups, part.get(ups) * d);
    });
  }
}

void gelu(Rows x, Rows slope, bool tanh_form) {
  tanh_form ? apply_with_slope<tanh_gelu>(x, slope) : apply_with_slope<exact_gelu>(x, slope);
}

void add_column_sums(Rows x, Rows factors, float* sums) {
  for (int64_t row = 0; row < x.count; ++row) {
    float* values = x[row];
    sweep(x.width, [&](auto part) {
      Floats v = part.get(values);
      if (factors.data != nullptr) part.put(values, v *= part.get(factors[row]));
      part.put(sums, part.get(sums) + v);
    });
  }
}

// Rows go a few at a time through each stage, so that one's reduction overlaps the next one's loads.
void causal_softmax(Rows scores) {
  constexpr int64_t kTogether = 8;
  for (int64_t first = 0; first < scores.count; first += kTogether) {
    const int64_t count = least(kTogether, scores.count - first);
    float reduced[kTogether];
    for (int64_t row = first; row < first + count; ++row) {
      Floats top = splat(kLowest);
      for (int64_t at = 0; at <= row; at += kLanes) top = max(top, past_only(scores[row], at, row, kLowest));
      reduced[row - first] = max_lane(top);
    }
    for (int64_t row = first; row < first + count; ++row) {
      Floats sum{};
      for (int64_t at = 0; at <= row; at += kLanes) {
        const Floats power = exp(load(scores[row] + at) - reduced[row - first]);
        const Floats kept = lane_numbers() <= static_cast<int32_t>(row - at) ? power : Floats{};
        store(scores[row] + at, kept);
        sum += kept;
      }
      reduced[row - first] = 1.0F / sum_lanes(sum);
    }
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t at = 0; at < end_of_block(row); at += kLanes) {
        store(scores[row] + at, at <= row ? load(scores[row] + at) * reduced[row - first] : Floats{});
      }
    }
  }
}

void causal_softmax_backward(Rows probabilities, Rows gradient) {
  for (int64_t row = 0; row < gradient.count; ++row) {
    const float* p = probabilities[row];
    float* d = gradient[row];
    Floats sum{};
    for (int64_t at = 0; at <= row; at += kLanes) sum += load(p + at) * past_only(d, at, row, 0);
    const float expected = sum_lanes(sum);
    for (int64_t at = 0; at < end_of_block(row); at += kLanes) {
      store(d + at, load(p + at) * (past_only(d, at, row, 0) - expected));
    }
  }
}

double cross_entropy(Rows logits, const int64_t* targets, float scale) {
  double loss = 0;
  for (int64_t row = 0; row < logits.count; ++row) {
    float* values = logits[row];
    const float target_logit = values[targets[row]];
    Floats tops = splat(kLowest);
    sweep(logits.width, [&](auto part) { tops = max(tops, part.get(values, kLowest)); });
    const float top = max_lane(tops);
    Floats sums{};
    sweep(logits.width, [&](auto part) {
      const Floats power = exp(part.get(values, kLowest) - top);
      part.put(values, power);
      sums += power;
    });
    const float sum = sum_lanes(sums);
    loss += __builtin_logf(sum) + (top - target_logit);
    const float factor = scale / sum;
    sweep(logits.width, [&](auto part) { part.put(values, part.get(values) * factor); });
    values[targets[row]] -= scale;
  }
  return loss;
}

}  // namespace locogym::models::LOCOGYM_ISA
