# Adds to the plugin `workloads`, which the top folder defines. These libraries know no tensors, so they are
# compiled apart from LibTorch's headers.
find_package(CURL REQUIRED)

locogym_sources(reading_sources reading choosing)
add_library(locogym_reading STATIC ${reading_sources})
target_include_directories(locogym_reading PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/harness/api)
target_link_libraries(locogym_reading PRIVATE fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_link_libraries(locogym_reading INTERFACE locogym)

locogym_sources(downloading_sources downloading)
add_library(locogym_downloading STATIC ${downloading_sources})
target_include_directories(locogym_downloading PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/harness/api)
target_link_libraries(locogym_downloading PRIVATE locogym_reading fmt::fmt CURL::libcurl)

target_link_libraries(workloads PRIVATE locogym_downloading locogym_reading)
# `data prepare` chooses its files by the same rules as a run.
target_link_libraries(locogym_program PRIVATE locogym_reading)

locogym_provide(datasets/locogym_prepare share/locogym/python/locogym_prepare)
