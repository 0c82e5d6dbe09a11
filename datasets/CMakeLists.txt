# Adds to the plugin `workloads`, which the top folder defines. The readers know no tensors, so they are
# compiled apart from LibTorch's headers.
find_package(CURL REQUIRED)

locogym_sources(reading_sources reading)
add_library(locogym_reading STATIC ${reading_sources})
target_include_directories(locogym_reading PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/harness/api)
target_link_libraries(locogym_reading PRIVATE fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB CURL::libcurl)
target_link_libraries(workloads PRIVATE locogym_reading)

locogym_provide(datasets/locogym_prepare share/locogym/python/locogym_prepare)
