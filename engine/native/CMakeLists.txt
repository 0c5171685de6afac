include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_library(vqla SHARED src/borders.cpp src/description.cpp src/frame.cpp src/instruments.cpp src/model.cpp
                        src/resize.cpp src/session.cpp src/vqla.cpp)
add_library(vqla::vqla ALIAS vqla)
set_target_properties(vqla PROPERTIES
  CXX_STANDARD 17
  CXX_STANDARD_REQUIRED ON
  CXX_VISIBILITY_PRESET hidden
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  PUBLIC_HEADER include/vqla.h)
target_compile_definitions(vqla PRIVATE VQLA_VERSION="${PROJECT_VERSION}")
target_compile_options(vqla PRIVATE -Wall -Wextra -ffp-contract=off)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(vqla PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

# conda-forge keeps ONNX Runtime's headers two folders below where its CMake package says they are.
get_target_property(onnxruntime_headers onnxruntime::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(vqla SYSTEM PRIVATE ${onnxruntime_headers}/core/session)
target_include_directories(vqla PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE ../vqla/backends/cuda)
target_link_libraries(vqla PRIVATE onnxruntime::onnxruntime nlohmann_json::nlohmann_json)
# ONNX Runtime may need a newer libstdc++ than the compiler's. It then lies beside it, and programs must link that one.
target_link_directories(vqla PUBLIC $<TARGET_FILE_DIR:onnxruntime::onnxruntime>)

if(VQLA_SANITIZE)
  target_compile_options(vqla PUBLIC -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(vqla PUBLIC -fsanitize=address,undefined)
endif()

if(NOT DEFINED CMAKE_INSTALL_RPATH)
  set_target_properties(vqla PROPERTIES INSTALL_RPATH "$ORIGIN;$<TARGET_FILE_DIR:onnxruntime::onnxruntime>")
endif()
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/vqla)
install(TARGETS vqla EXPORT vqlaTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT vqlaTargets NAMESPACE vqla:: DESTINATION ${package_folder})
configure_file(vqlaConfig.cmake.in vqlaConfig.cmake @ONLY)
write_basic_package_version_file(vqlaConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/vqlaConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/vqlaConfigVersion.cmake
        DESTINATION ${package_folder})
