# Compiler settings, and a build tree laid out like an installation.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O3 would add a third to the build time. The kernels ask for it themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# LibTorch's headers cost several seconds a file, so each target is compiled as one.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_compile_options(-Wall -Wextra -Wno-psabi -fno-semantic-interposition
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage> $<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-reference>
                    $<$<BOOL:${LOCOGYM_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)

# Clang 18 changed how some templates are mangled, and LibTorch is built with GCC.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fclang-abi-compat=17>)

if(LOCOGYM_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  add_compile_options(-fsanitize=${LOCOGYM_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${LOCOGYM_SANITIZE})
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# From bin/, lib/ or lib/locogym/: locogym's own library, then an installation's bundle.
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib" "$ORIGIN/.." "$ORIGIN/../libexec/locogym/lib" "$ORIGIN/../../libexec/locogym/lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
