# Adds to the plugin `workloads`, which the top folder defines. These libraries know no tensors, so they are
# compiled apart from LibTorch's headers.
find_package(CURL REQUIRED)

locogym_sources(reading_sources reading choosing)
add_library(locogym_reading STATIC ${reading_sources})
target_link_libraries(locogym_reading PRIVATE locogym_headers LibArchive::LibArchive simdutf::simdutf ZLIB::ZLIB
                                      INTERFACE locogym)

locogym_sources(downloading_sources downloading)
add_library(locogym_downloading STATIC ${downloading_sources})
target_link_libraries(locogym_downloading PUBLIC locogym_reading PRIVATE locogym_headers CURL::libcurl)

target_link_libraries(workloads PRIVATE locogym_downloading)
