# The programs that run in child processes. The folder above defines locogym_host.
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_path(SECCOMP_INCLUDE_DIR seccomp.h REQUIRED)

add_executable(locogym-launch programs/launch.cpp)
target_include_directories(locogym-launch SYSTEM PRIVATE ${SECCOMP_INCLUDE_DIR})
target_link_libraries(locogym-launch PRIVATE ${SECCOMP_LIBRARY})

add_executable(locogym-host programs/host.cpp)
target_link_libraries(locogym-host PRIVATE locogym_host)

set_target_properties(locogym-launch locogym-host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/locogym)
install(TARGETS locogym-launch locogym-host RUNTIME DESTINATION lib/locogym)

# The extension module, which is also the way into an interpreter in the run's own process.
locogym_sources(sources extension)
locogym_add_builtin(_native ${sources})
target_link_libraries(_native PRIVATE Python3::Module ${TORCH_INSTALL_PREFIX}/lib/libtorch_python.so)
target_compile_options(_native PRIVATE -fvisibility=hidden $<$<CONFIG:Release>:-O1>)
add_dependencies(locogym_host _native)
