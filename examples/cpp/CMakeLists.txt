cmake_minimum_required(VERSION 3.18)
project(max_pool CXX)

find_package(twinops 0.1 REQUIRED)

add_executable(max_pool max_pool.cpp)
target_compile_features(max_pool PRIVATE cxx_std_17)
target_link_libraries(max_pool PRIVATE twinops::twinops)

add_executable(max_pool_static max_pool.cpp)
target_compile_features(max_pool_static PRIVATE cxx_std_17)
target_link_libraries(max_pool_static PRIVATE twinops::static)
