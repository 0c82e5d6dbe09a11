include(${CMAKE_CURRENT_LIST_DIR}/torch.cmake)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
# A torch from pip brings fmt's headers, of another version and without the library, and they hide ours from
# whatever includes torch. So then every file uses those.
get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
if(EXISTS ${TORCH_INSTALL_PREFIX}/include/fmt/format-inl.h AND NOT ${TORCH_INSTALL_PREFIX}/include IN_LIST fmt_headers)
  set_target_properties(fmt::fmt PROPERTIES INTERFACE_INCLUDE_DIRECTORIES ${TORCH_INSTALL_PREFIX}/include
                                            INTERFACE_COMPILE_DEFINITIONS FMT_HEADER_ONLY)
endif()
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(SQLite3 3.38 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(LibArchive REQUIRED)
find_package(simdutf REQUIRED)
find_package(utf8proc REQUIRED)
# Only its headers, which come without a CMake package.
find_path(BOOST_INCLUDE_DIR boost/math/distributions/students_t.hpp REQUIRED)
add_library(Boost::headers INTERFACE IMPORTED)
target_include_directories(Boost::headers INTERFACE ${BOOST_INCLUDE_DIR})
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.Embed)

# Before CMake 4.3 the target had another name.
if(NOT TARGET SQLite3::SQLite3)
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()
