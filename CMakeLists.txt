# The C library, for programs without Python: see docs/integrating.md. `pip install` does not use this file.
cmake_minimum_required(VERSION 3.21)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(vqla VERSION ${version} LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()
option(VQLA_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(VQLA_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.deps $ENV{CONDA_PREFIX})
find_package(onnxruntime 1.24 CONFIG QUIET)
find_package(nlohmann_json 3.11 CONFIG QUIET)
if(NOT onnxruntime_FOUND OR NOT nlohmann_json_FOUND)
  message(FATAL_ERROR "vqla needs ONNX Runtime 1.24 or later and nlohmann_json. Set CMAKE_PREFIX_PATH, or run:\n"
                      "  micromamba create -y -p ./.deps -c conda-forge 'onnxruntime-cpp=*=*cpu' nlohmann_json")
endif()

add_subdirectory(engine/native)
if(VQLA_TESTS)
  enable_testing()
  add_subdirectory(engine/native/tests)
endif()
