#include "locogym/codecs/tiling.hpp"

#include <ATen/ATen.h>

#include <cmath>
#include <map>
#include <mutex>
#include <numbers>

#include "harness/toolkit/kernels/kernels.hpp"
#include "locogym/fast_path.hpp"
#include "locogym/linalg.hpp"

namespace locogym {
namespace {

using Grid = Tiling::Grid;

int64_t largest_divisor(int64_t size, int64_t limit) {
  int64_t divisor = std::min(size, limit);
  while (size % divisor != 0) --divisor;
  return divisor;
}

struct DctBasis {
  at::Tensor matrix;  // [frequency, position]
  at::Tensor transposed;
  at::Tensor by_parity;  // as EvenTile::across, for an even size
};

const DctBasis& dct_basis(int64_t size, at::Device device) {
  static std::mutex mutex;
  // Never destroyed: at exit a GPU's allocator may be gone first.
  static auto& bases = *new std::map<std::pair<int64_t, std::string>, DctBasis>();
  const std::scoped_lock lock(mutex);
  DctBasis& basis = bases[{size, device.str()}];
  if (basis.matrix.defined()) return basis;
  const at::Tensor index = at::arange(size, at::kDouble);
  const auto length = static_cast<double>(size);
  const at::Tensor exact =
      (index.unsqueeze(1) * (index + 0.5) * (std::numbers::pi / length)).cos() * std::sqrt(2 / length);
  exact[0].div_(std::numbers::sqrt2);
  const int64_t half = size / 2;
  const at::Tensor by_parity =
      exact.narrow(0, 0, 2 * half).narrow(1, 0, half).unflatten(0, {half, 2}).permute({1, 2, 0});
  const auto ready = [&](const at::Tensor& tensor) { return tensor.contiguous().to(at::kFloat).to(device); };
  return basis = {ready(exact), ready(exact.t()), ready(by_parity)};
}

// Both views are [tile row, tile column, height, width].
at::Tensor tiles_of_flat(const at::Tensor& flat, const Grid& grid) {
  return flat.narrow(0, grid.offset, grid.rows * grid.columns)
      .view({grid.rows / grid.height, grid.height, grid.columns / grid.width, grid.width})
      .transpose(1, 2);
}
at::Tensor tiles_of_tiled(const at::Tensor& tiled, const Grid& grid) {
  return tiled.narrow(0, grid.offset, grid.rows * grid.columns)
      .view({grid.rows / grid.height, grid.columns / grid.width, grid.height, grid.width});
}

bool is_reordered(const Grid& grid) { return grid.height > 1 && grid.width < grid.columns; }

// In flat order: [tiles' rows, width], and [tile row, height, columns].
at::Tensor strips_of(const at::Tensor& flat, const Grid& grid) {
  return flat.narrow(0, grid.offset, grid.rows * grid.columns).view({-1, grid.width});
}
at::Tensor down_bands(const at::Tensor& basis, const at::Tensor& strips, const Grid& grid) {
  const int64_t bands = grid.rows / grid.height;
  return at::bmm(basis.expand({bands, -1, -1}), strips.view({bands, grid.height, grid.columns}));
}

Grid from_start(Grid grid) {
  grid.offset = 0;
  return grid;
}

// The plain transforms work in flat order, where no product needs its input copied.
void add_dct_plainly(const Grid& grid, const at::Tensor& flat, double scale, const at::Tensor& tiled) {
  const at::Tensor& across = dct_basis(grid.width, flat.device()).transposed;
  if (grid.height == 1) {
    strips_of(tiled, grid).addmm_(strips_of(flat, grid), across, 1, scale);
    return;
  }
  const at::Tensor both =
      down_bands(dct_basis(grid.height, flat.device()).matrix, strips_of(flat, grid).mm(across), grid);
  tiles_of_tiled(tiled, grid).add_(tiles_of_flat(both.flatten(), from_start(grid)), scale);
}

void inverse_dct_plainly(const Grid& grid, const at::Tensor& tiled, const at::Tensor& flat) {
  at::Tensor strips = tiles_of_tiled(tiled, grid).transpose(1, 2).contiguous();
  if (grid.height > 1) strips = down_bands(dct_basis(grid.height, flat.device()).transposed, strips, grid);
  strips_of(flat, grid).addmm_(strips.view({-1, grid.width}), dct_basis(grid.width, flat.device()).matrix, 0);
}

// Calls visit(place in flat order, place in tiled order) for each tile's first element.
template <class Visit>
void for_each_tile(const Grid& grid, Visit visit) {
  int64_t tiled = grid.offset;
  for (int64_t row = 0; row < grid.rows; row += grid.height) {
    for (int64_t column = 0; column < grid.columns; column += grid.width, tiled += grid.tile_size()) {
      visit(grid.offset + row * grid.columns + column, tiled);
    }
  }
}

bool suits_kernels(const std::vector<Grid>& grids, const at::Tensor& flat, const at::Tensor& tiled) {
  const int64_t elements = grids.empty() ? 0 : grids.back().offset + grids.back().rows * grids.back().columns;
  TORCH_CHECK(flat.numel() == elements && tiled.numel() == elements, "this tiling is for ", elements,
              " values");
  return takes_fast_path(flat) && flat.is_contiguous() && tiled.is_contiguous();
}

std::optional<cpu::EvenTile> even_tile(const Grid& grid, float* scratch) {
  if (grid.height % 2 != 0 || grid.width % 2 != 0) return std::nullopt;
  return cpu::EvenTile{grid.height,
                       grid.width,
                       grid.columns,
                       dct_basis(grid.height, at::kCPU).matrix.const_data_ptr<float>(),
                       dct_basis(grid.width, at::kCPU).by_parity.const_data_ptr<float>(),
                       scratch};
}

cpu::MatrixView view_of(const at::Tensor& square) { return {square.const_data_ptr<float>(), square.size(1)}; }

}  // namespace

Tiling::Tiling(std::span<const Parameter> parameters, int64_t chunk) {
  TORCH_CHECK(chunk >= 1, "a tiling needs a chunk of 1 or more");
  int64_t offset = 0;
  for (const Parameter& parameter : parameters) {
    if (parameter.value.numel() == 0) continue;
    const at::Tensor matrix = as_matrix(parameter.value);
    grids_.push_back({offset, matrix.size(0), matrix.size(1), largest_divisor(matrix.size(0), chunk),
                      largest_divisor(matrix.size(1), chunk)});
    offset += matrix.numel();
  }
}

at::Tensor Tiling::to_tiled(const at::Tensor& flat) const {
  at::Tensor tiled = flat.clone();
  for (const Grid& grid : grids_) {
    if (is_reordered(grid)) tiles_of_tiled(tiled, grid).copy_(tiles_of_flat(flat, grid));
  }
  return tiled;
}

at::Tensor Tiling::from_tiled(const at::Tensor& tiled) const {
  at::Tensor flat = tiled.clone();
  for (const Grid& grid : grids_) {
    if (is_reordered(grid)) tiles_of_flat(flat, grid).copy_(tiles_of_tiled(tiled, grid));
  }
  return flat;
}

void Tiling::add_dct(const at::Tensor& flat, double scale, const at::Tensor& tiled, double keep) const {
  if (!suits_kernels(grids_, flat, tiled)) {
    tiled.mul_(keep);
    for (const Grid& grid : grids_) add_dct_plainly(grid, flat, scale, tiled);
    return;
  }
  for (const Grid& grid : grids_) {
    const at::Tensor scratch = at::empty({2 * grid.tile_size()});
    auto* half = scratch.data_ptr<float>();
    if (const auto even = even_tile(grid, half)) {
      for_each_tile(grid, [&](int64_t in_flat, int64_t in_tiled) {
        LOCOGYM_DISPATCH(cpu, add_dct)(*even, flat.const_data_ptr<float>() + in_flat,
                                       static_cast<float>(scale), tiled.data_ptr<float>() + in_tiled,
                                       static_cast<float>(keep));
      });
      continue;
    }
    const at::Tensor& left = dct_basis(grid.height, flat.device()).matrix;
    const at::Tensor& right = dct_basis(grid.width, flat.device()).transposed;
    tiled.narrow(0, grid.offset, grid.rows * grid.columns).mul_(keep);
    const int64_t height = grid.height;
    const int64_t width = grid.width;
    for_each_tile(grid, [&](int64_t in_flat, int64_t in_tiled) {
      cpu::gemm({height,
                 width,
                 width,
                 {flat.const_data_ptr<float>() + in_flat, grid.columns},
                 view_of(right),
                 half,
                 width});
      cpu::gemm({height,
                 width,
                 height,
                 view_of(left),
                 {half, width},
                 tiled.data_ptr<float>() + in_tiled,
                 width,
                 static_cast<float>(scale),
                 /*accumulate=*/true});
    });
  }
}

void Tiling::inverse_dct(const at::Tensor& tiled, const at::Tensor& flat) const {
  if (!suits_kernels(grids_, flat, tiled)) {
    for (const Grid& grid : grids_) inverse_dct_plainly(grid, tiled, flat);
    return;
  }
  for (const Grid& grid : grids_) {
    const at::Tensor& left = dct_basis(grid.height, flat.device()).transposed;
    const at::Tensor& right = dct_basis(grid.width, flat.device()).matrix;
    const at::Tensor scratch = at::empty({3 * grid.tile_size()});
    auto* half = scratch.data_ptr<float>();
    const auto* from = tiled.const_data_ptr<float>();
    auto* to = flat.data_ptr<float>();
    const int64_t height = grid.height;
    const int64_t width = grid.width;
    const std::optional<cpu::EvenTile> even = even_tile(grid, half + grid.tile_size());
    for_each_tile(grid, [&](int64_t in_flat, int64_t in_tiled) {
      LOCOGYM_DISPATCH(cpu, multiply_sparse)(from + in_tiled, right.const_data_ptr<float>(), height, width,
                                             half);
      if (even) {
        LOCOGYM_DISPATCH(cpu, inverse_dct_down)(*even, half, to + in_flat);
      } else {
        cpu::gemm({height, width, height, view_of(left), {half, width}, to + in_flat, grid.columns});
      }
    });
  }
}

}  // namespace locogym
