cmake_minimum_required(VERSION 3.20)
project(saxpy LANGUAGES C)

find_package(heddle 0.1 REQUIRED)
add_executable(saxpy saxpy.c)
target_link_libraries(saxpy PRIVATE heddle::heddle)
