# The target `torch`, from conda's LibTorch, a downloaded one, or a pip-installed torch: name its folder
# in CMAKE_PREFIX_PATH or Torch_DIR. LibTorch's own TorchConfig.cmake is not used, because for a CUDA build it
# demands the CUDA toolkit. locogym reaches GPUs through device-generic calls, and needs only the driver.

set(hints ${Torch_ROOT})
if(Torch_DIR)
  list(APPEND hints ${Torch_DIR}/../../..)
endif()
foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
  list(APPEND hints ${prefix} ${prefix}/../..) # the second for torch.utils.cmake_prefix_path
endforeach()
find_path(TORCH_FOLDER include/ATen/ATen.h HINTS ${hints} PATHS ENV CMAKE_PREFIX_PATH /usr/local /usr NO_DEFAULT_PATH)
if(NOT TORCH_FOLDER)
  message(FATAL_ERROR "LibTorch was not found. Add its folder to CMAKE_PREFIX_PATH, or run `make`, which installs one.")
endif()
file(REAL_PATH ${TORCH_FOLDER} TORCH_INSTALL_PREFIX)
set(TORCH_INCLUDE_DIRS ${TORCH_INSTALL_PREFIX}/include ${TORCH_INSTALL_PREFIX}/include/torch/csrc/api/include)

set(version_header ${TORCH_INSTALL_PREFIX}/include/torch/headeronly/version.h)
set(version "")
if(EXISTS ${version_header})
  file(STRINGS ${version_header} version REGEX "^#define TORCH_VERSION_(MAJOR|MINOR) ")
  string(REGEX REPLACE "[^0-9;]" "" version "${version}")
  string(REPLACE ";" "." version "${version}")
endif()
if(NOT version VERSION_GREATER_EQUAL 2.11)
  message(FATAL_ERROR "The LibTorch in ${TORCH_INSTALL_PREFIX} is older than 2.11. Upgrade it, or run plain `make`.")
endif()

add_library(torch INTERFACE IMPORTED GLOBAL)
target_include_directories(torch INTERFACE ${TORCH_INCLUDE_DIRS})
target_link_libraries(torch INTERFACE ${TORCH_INSTALL_PREFIX}/lib/libtorch_cpu.so ${TORCH_INSTALL_PREFIX}/lib/libc10.so)
# No symbol of libtorch.so is used, but it loads the CUDA kernels if this torch has any. pip's torch also exports a
# std::filesystem that crashes, so the C++ library must be searched before it.
target_link_options(torch INTERFACE
                    "LINKER:--push-state,--no-as-needed,-lstdc++,${TORCH_INSTALL_PREFIX}/lib/libtorch.so,--pop-state")
# CMake would leave out a torch that lies inside the checkout, as one in a virtual environment may.
list(APPEND CMAKE_INSTALL_RPATH ${TORCH_INSTALL_PREFIX}/lib)
