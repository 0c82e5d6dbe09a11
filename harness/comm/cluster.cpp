#include "harness/comm/cluster.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "build_info.hpp"
#include "harness/base/installation.hpp"
#include "locogym/error.hpp"

namespace locogym {

int Cluster::launched_size() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* value = std::getenv(name))
      return std::max(1, static_cast<int>(std::strtol(value, nullptr, 10)));
  }
  return 1;
}

// Open MPI is behind a module because merely loading it takes 0.3 s, in which UCX hooks the allocator.
std::unique_ptr<Cluster> Cluster::join() {
  if (launched_size() == 1) return nullptr;
  // A wheel brings no Open MPI. The launcher's own comes before any that the system would find.
  if (build_info::kIsWheel) {
    if (const auto launcher = find_on_path("mpirun"))
      dlopen((launcher->parent_path() / "../lib/libmpi.so.40").c_str(), RTLD_NOW | RTLD_GLOBAL);
  }
  const std::filesystem::path path = installation_prefix() / "lib/locogym/mpi.so";
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // Open MPI's own modules need its symbols
  void* entry = module != nullptr ? dlsym(module, "locogym_join_cluster") : nullptr;
  if (entry == nullptr) {
    throw UsageError(
        fmt::format("cannot load Open MPI: {}. Install Open MPI 4 or 5 on this machine, with its mpirun on "
                    "PATH, or run without mpirun.",
                    dlerror()));
  }
  return std::unique_ptr<Cluster>(reinterpret_cast<decltype(&locogym_join_cluster)>(entry)(launched_size()));
}

}  // namespace locogym
