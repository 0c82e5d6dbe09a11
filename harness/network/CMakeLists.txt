# It knows no tensors, and takes only UsageError from the public headers.
locogym_sources(sources .)
add_library(locogym_network STATIC ${sources})
target_include_directories(locogym_network PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/harness/api)
target_link_libraries(locogym_network PUBLIC fmt::fmt ZLIB::ZLIB)
