#include "harness/comm/cluster.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "locogym/error.hpp"
#include "locogym/installation.hpp"

namespace locogym {

namespace {

int count_in_first_of(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (const char* value = std::getenv(name))
      return std::max(1, static_cast<int>(std::strtol(value, nullptr, 10)));
  }
  return 1;
}

}  // namespace

int Cluster::launched_size() { return count_in_first_of({"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}); }

// Slurm lists every machine's count, and the first stands for all.
int Cluster::launched_here() {
  return launched_size() == 1
             ? 1
             : count_in_first_of({"OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"});
}

// Open MPI is behind a module because merely loading it takes 0.3 s, in which UCX hooks the allocator.
std::unique_ptr<Cluster> Cluster::join() {
  if (launched_size() == 1) return nullptr;
  const std::filesystem::path path = installation_prefix() / "lib/locogym/mpi.so";
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // Open MPI's own modules need its symbols
  void* entry = module != nullptr ? dlsym(module, "locogym_join_cluster") : nullptr;
  if (entry == nullptr) {
    throw UsageError(fmt::format(
        "cannot load Open MPI: {}. Install it on this machine, or run without mpirun.", dlerror()));
  }
  return std::unique_ptr<Cluster>(reinterpret_cast<decltype(&locogym_join_cluster)>(entry)(launched_size()));
}

}  // namespace locogym
