#include "harness/engine/devices.hpp"

#include <ATen/Context.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <mutex>
#include <span>
#include <sstream>

#include "harness/base/installation.hpp"
#include "locogym/options.hpp"

namespace locogym {
namespace {

int count_of(c10::DeviceType type) {
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::getDeviceGuardImpl(type)->deviceCount() : 0;
}

c10::Device parse_device(const std::string& name) {
  try {
    const c10::Device device(name);
    if (device.is_cuda() || device.is_privateuseone() || name == "cpu") return device;
  } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): refused below
  }
  throw UsageError(fmt::format("--devices: '{}' is not a device. {}", name,
                               suggest(name, {"auto", "cpu", "cuda", "cuda:0"})));
}

void require_present(c10::Device device) {
  const int count = count_of(device.type());
  if (count > std::max<int>(device.index(), 0)) return;
  if (!c10::impl::hasDeviceGuardImpl(device.type())) {
    throw UsageError(
        fmt::format("--devices: '{}' is not there: this locogym's LibTorch has no support for it. Install "
                    "locogym with pip beside a torch that has, or use --devices cpu.",
                    device.str()));
  }
  throw UsageError(fmt::format(
      "--devices: '{}' is not there: LibTorch sees {} such devices, numbered from 0. Check nvidia-smi "
      "and CUDA_VISIBLE_DEVICES, or use --devices cpu.",
      device.str(), count));
}

void prepare_libraries() {
  // TF32 would keep 10 bits of fp32.
  at::globalContext().setAllowTF32CuDNN(false);
  at::globalContext().setAllowTF32CuBLAS(false);
  // pip's cuDNN and NVRTC open these by name alone, and count on `import torch` to have loaded them.
  const std::string pattern = Installation::torch().parent_path() / "nvidia/*/lib/libnvrtc{,-builtins}.so.*";
  glob_t found{};
  glob(pattern.c_str(), GLOB_BRACE, nullptr, &found);
  for (const char* library : std::span(found.gl_pathv, found.gl_pathc))
    dlopen(library, RTLD_LAZY | RTLD_GLOBAL);
  globfree(&found);
}

}  // namespace

std::vector<c10::Device> find_devices(const std::string& text) {
  if (text == "auto") {
    for (const c10::DeviceType type : {c10::kCUDA, c10::kPrivateUse1}) {
      if (count_of(type) > 0) return find_devices(c10::Device(type).str());
    }
    return {c10::kCPU};
  }
  std::vector<c10::Device> devices;
  std::istringstream names(text + ",");
  for (std::string name; std::getline(names, name, ',');) {
    std::erase(name, ' ');
    const c10::Device device = parse_device(name);
    if (!device.is_cpu()) {
      // Only once, since a user's file may then choose otherwise.
      static std::once_flag first;
      std::call_once(first, prepare_libraries);
      require_present(device);
      at::globalContext().lazyInitDevice(device.type());
    }
    if (device.is_cpu() || device.has_index()) {
      devices.push_back(device);
      continue;
    }
    for (int index = 0; index < count_of(device.type()); ++index) devices.emplace_back(device.type(), index);
  }
  return devices;
}

}  // namespace locogym
