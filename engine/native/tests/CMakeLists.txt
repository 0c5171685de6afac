find_package(Threads REQUIRED)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
set(models ${PROJECT_SOURCE_DIR}/engine/vqla/models)

# Lets tests/test_native.py and benchmarks/native.py compare the library with Python.
add_executable(vqla_driver driver.cpp)
target_link_libraries(vqla_driver PRIVATE vqla)

add_executable(vqla_tests tests.cpp)
target_compile_definitions(vqla_tests PRIVATE ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(vqla_tests PRIVATE vqla Threads::Threads)
foreach(name answers null_pointers bad_questions bad_frames any_frame bad_models providers threads reopening telemetry)
  add_test(NAME ${name} COMMAND vqla_tests ${name})
endforeach()

add_executable(vqla_from_c from_c.c)
set_target_properties(vqla_from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(vqla_from_c PRIVATE -pedantic -Werror)
target_link_libraries(vqla_from_c PRIVATE vqla)
add_test(NAME from_c COMMAND vqla_from_c ${models}/drawings.int8.onnx)

add_test(NAME installed_package COMMAND ${CMAKE_COMMAND}
  -DBUILD=${PROJECT_BINARY_DIR} -DEXAMPLE=${PROJECT_SOURCE_DIR}/examples/console -DMODEL=${models}/drawings.int8.onnx
  -DCOMPILER=${CMAKE_CXX_COMPILER} -P ${CMAKE_CURRENT_SOURCE_DIR}/installed_package.cmake)

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES
  ENVIRONMENT LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/known_leaks.txt)
set_property(TEST telemetry APPEND PROPERTY ENVIRONMENT ORT_DISABLE_TELEMETRY=0)
