locogym_sources(sources .)
add_library(locogym_results STATIC ${sources})
target_include_directories(locogym_results PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(locogym_results PUBLIC locogym_network nlohmann_json::nlohmann_json SQLite3::SQLite3)

locogym_provide(results/suites share/locogym/suites)
locogym_provide(results/baselines share/locogym/baselines)
