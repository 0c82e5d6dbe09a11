# The files that the program needs beside it.

locogym_provide(harness/include/locogym include/locogym)
locogym_provide(harness/python/locogym share/locogym/python/locogym)
locogym_provide(strategies share/locogym/strategies)
locogym_provide(results/suites share/locogym/suites)
locogym_provide(results/baselines share/locogym/baselines)
locogym_provide(tests/conformance share/locogym/cases)
locogym_provide(plotting/locogym_plots share/locogym/python/locogym_plots)

# The default corpus is the manual of the CMake that runs this: real English and code, with no download.
# Pages are ordered by the hash of their names, so that the last tenth, which is validation, is a fair
# sample of the whole and not just its last chapter.
set(corpus ${PROJECT_BINARY_DIR}/share/locogym/corpus.txt)
if(NOT EXISTS ${corpus})
  file(GLOB_RECURSE pages RELATIVE ${CMAKE_ROOT}/Help ${CMAKE_ROOT}/Help/*.rst)
  if(NOT pages)
    message(FATAL_ERROR "The default corpus is CMake's manual, and ${CMAKE_ROOT}/Help has none. "
                        "Install CMake's documentation, or put any text file at ${corpus}.")
  endif()
  set(shuffled)
  foreach(page IN LISTS pages)
    string(SHA256 key "${page}")
    list(APPEND shuffled "${key}${page}")
  endforeach()
  list(SORT shuffled)
  file(WRITE ${corpus}.partial "")
  foreach(entry IN LISTS shuffled)
    string(SUBSTRING "${entry}" 64 -1 page)
    file(READ "${CMAKE_ROOT}/Help/${page}" text)
    file(APPEND ${corpus}.partial "${text}\n")
  endforeach()
  file(RENAME ${corpus}.partial ${corpus})
endif()
install(FILES ${corpus} DESTINATION share/locogym)
