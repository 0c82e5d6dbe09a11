# What `cmake --install` and CPack add to the targets' own files.

set(installed_torch ${TORCH_INSTALL_PREFIX})
if(LOCOGYM_ENVIRONMENT)
  install(CODE "message(STATUS \"Installing: \${CMAKE_INSTALL_PREFIX}/libexec/locogym\")
                execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND [[${Python3_EXECUTABLE}]]
                  [[${PROJECT_SOURCE_DIR}/scripts/bundle_environment.py]] [[${LOCOGYM_ENVIRONMENT}]]
                  \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/libexec/locogym\")")
  install(PROGRAMS scripts/locogym-mpirun DESTINATION bin)
  file(REAL_PATH ${LOCOGYM_ENVIRONMENT} environment)
  if(TORCH_INSTALL_PREFIX STREQUAL environment)
    set(installed_torch "\${locogym_PREFIX}/libexec/locogym")
  endif()
endif()

if(LOCOGYM_WHEEL)
  set(installed_torch "\${locogym_PREFIX}/../torch")
endif()

include(CMakePackageConfigHelpers)
configure_file(cmake/locogymConfig.cmake.in package/locogymConfig.cmake @ONLY)
write_basic_package_version_file(package/locogymConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/locogym)

install(FILES scripts/completion.bash DESTINATION share/bash-completion/completions RENAME locogym)
install(FILES README.md LICENSE CITATION.cff DESTINATION share/doc/locogym)
install(DIRECTORY docs DESTINATION share/doc/locogym)

set(CPACK_GENERATOR TGZ)
set(CPACK_ARCHIVE_COMPRESSION_LEVEL 1) # most of it is machine code, which higher levels hardly shrink
set(CPACK_PACKAGE_FILE_NAME locogym-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
