#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "locogym/node.hpp"

namespace locogym {

// Cuts every parameter, viewed as a matrix (linalg.hpp), into equal tiles: each axis by its largest
// divisor up to `chunk`. Its methods take and give flat fp32 tensors of all the parameters. In "tiled"
// order a parameter keeps its place, and its tiles follow one another, each row by row.
class Tiling {
 public:
  struct Grid {
    int64_t offset;
    int64_t rows, columns;  // of the matrix
    int64_t height, width;  // of a tile

    [[nodiscard]] int64_t tile_size() const { return height * width; }
    [[nodiscard]] int64_t tile_count() const { return rows * columns / tile_size(); }
  };

  Tiling() = default;
  Tiling(std::span<const Parameter> parameters, int64_t chunk);

  // One for each parameter that is not empty.
  [[nodiscard]] const std::vector<Grid>& grids() const { return grids_; }

  [[nodiscard]] at::Tensor to_tiled(const at::Tensor& flat) const;
  [[nodiscard]] at::Tensor from_tiled(const at::Tensor& tiled) const;

  // tiled ← keep·tiled + scale × the orthonormal DCT-II of each tile, along both axes
  void add_dct(const at::Tensor& flat, double scale, const at::Tensor& tiled, double keep) const;
  // Writes the inverse transform of `tiled` to `flat`. It is faster where most coefficients are zero.
  void inverse_dct(const at::Tensor& tiled, const at::Tensor& flat) const;

 private:
  std::vector<Grid> grids_;
};

}  // namespace locogym
