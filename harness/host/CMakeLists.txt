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
