# liblocogym.so: what the public headers declare, and all that a plugin links.
locogym_sources(api_sources api api/codecs)
add_library(locogym SHARED ${api_sources})
target_include_directories(locogym PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/api>
                                   PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(locogym PUBLIC torch PRIVATE fmt::fmt OpenSSL::Crypto Iconv::Iconv ${CMAKE_DL_LIBS})
locogym_add_kernels(locogym api/kernels)

configure_file(build_info.hpp.in generated/build_info.hpp @ONLY)

# The rest of the harness, a library a folder. Each links only those before it.
set(below locogym locogym_results Threads::Threads ${CMAKE_DL_LIBS})
foreach(part comm plugins engine host launch)
  locogym_sources(sources ${part})
  add_library(locogym_${part} STATIC ${sources})
  target_include_directories(locogym_${part} PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
  target_link_libraries(locogym_${part} PUBLIC ${below})
  set(below locogym_${part})
endforeach()
locogym_add_builtin(mpi comm/mpi/open_mpi_cluster.cpp)
target_link_libraries(mpi PRIVATE MPI::MPI_CXX)
add_dependencies(locogym_comm mpi)
add_subdirectory(host)

locogym_sources(cli_sources cli)
add_executable(locogym_program ${cli_sources})
target_link_libraries(locogym_program PRIVATE locogym_launch CLI11::CLI11)
target_compile_options(locogym_program PRIVATE $<$<CONFIG:Release>:-O1>) # it only parses and prints
set_target_properties(locogym_program PROPERTIES OUTPUT_NAME locogym)

install(TARGETS locogym locogym_program RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
