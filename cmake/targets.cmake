# How locogym's targets are put together.

# The sources directly in these folders. A new file needs no line here.
function(locogym_sources result)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Compiles the sources in `folder` into `target` once for each instruction set (locogym/simd.hpp). The
# portable copy is linked first, so it provides any inline function that the copies share.
function(locogym_add_kernels target folder)
  locogym_sources(sources ${folder})
  set(sets portable)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND sets avx2 avx512)
  endif()
  set(avx2_flags -mavx2 -mfma)
  # Only gemm_bf16 names the bf16 instructions, and no compiler brings them in by itself.
  set(avx512_flags -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512bf16 -mfma -mprefer-vector-width=512)
  foreach(set IN LISTS sets)
    add_library(${target}_${set} OBJECT ${sources})
    target_compile_definitions(${target}_${set} PRIVATE LOCOGYM_ISA=${set})
    target_compile_options(${target}_${set} PRIVATE -O3 -ffp-contract=fast -fno-math-errno ${${set}_flags})
    target_include_directories(${target}_${set} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/harness/include)
    target_link_libraries(${target} PRIVATE ${target}_${set})
  endforeach()
endfunction()

function(locogym_add_builtin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE locogym locogym_headers)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/locogym)
  install(TARGETS ${name} LIBRARY DESTINATION lib/locogym)
endfunction()

# Makes a folder of the source tree appear at `place`: linked in the build tree, copied when installing.
function(locogym_provide folder place)
  cmake_path(GET place PARENT_PATH parent)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/${place} SYMBOLIC)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${folder}/ DESTINATION ${place} PATTERN __pycache__ EXCLUDE)
endfunction()
