# A library a folder, in the order in which includes run (docs/architecture.md). Folders that use tensors
# share a library where they can, since LibTorch's headers are compiled once for each.

configure_file(build_info.hpp.in generated/build_info.hpp @ONLY)
add_library(locogym_headers INTERFACE)
target_include_directories(locogym_headers INTERFACE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/include
                                                     ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(locogym_headers INTERFACE fmt::fmt nlohmann_json::nlohmann_json)

# liblocogym.so is base/ and toolkit/: what the public headers declare, and all that a plugin links.
locogym_sources(sources base)
add_library(locogym_base OBJECT ${sources})
target_link_libraries(locogym_base PRIVATE locogym_headers OpenSSL::Crypto simdutf::simdutf utf8proc::utf8proc
                                           Threads::Threads ${CMAKE_DL_LIBS})

locogym_sources(sources toolkit toolkit/codecs)
add_library(locogym SHARED ${sources})
target_include_directories(locogym PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(locogym PUBLIC torch PRIVATE locogym_base locogym_headers)
locogym_add_kernels(locogym toolkit/kernels)

function(locogym_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "FOLDERS;USES")
  locogym_sources(sources ${part_FOLDERS})
  add_library(locogym_${name} STATIC ${sources})
  target_link_libraries(locogym_${name} PUBLIC ${part_USES})
endfunction()

locogym_add_part(network FOLDERS network USES locogym locogym_headers ZLIB::ZLIB)
locogym_add_part(results FOLDERS ../results/store ../results/scoring USES locogym_network SQLite3::SQLite3 Boost::headers)
locogym_add_part(comm FOLDERS comm USES locogym_results Threads::Threads ${CMAKE_DL_LIBS})
locogym_add_part(engine FOLDERS engine checkpoint live USES locogym_comm)
locogym_add_part(plugins FOLDERS plugins USES locogym_engine)
locogym_add_part(host FOLDERS host USES locogym_plugins locogym_downloading)
locogym_add_part(run FOLDERS run studies/checking USES locogym_host)
locogym_add_part(studies FOLDERS studies USES locogym_run)

locogym_add_builtin(mpi comm/mpi/open_mpi_cluster.cpp)
target_link_libraries(mpi PRIVATE MPI::MPI_CXX)
add_dependencies(locogym_comm mpi)
add_subdirectory(host)

locogym_sources(sources cli)
add_executable(locogym_program ${sources})
target_link_libraries(locogym_program PRIVATE locogym_studies CLI11::CLI11)
set_target_properties(locogym_program PROPERTIES OUTPUT_NAME locogym)
foreach(target locogym_studies locogym_program) # they only plan, parse and print
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

install(TARGETS locogym locogym_program RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
