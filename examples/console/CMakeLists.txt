cmake_minimum_required(VERSION 3.21)
project(console LANGUAGES CXX)

find_package(vqla 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(console console.cpp)
target_compile_features(console PRIVATE cxx_std_17)
target_link_libraries(console PRIVATE vqla::vqla Threads::Threads)
