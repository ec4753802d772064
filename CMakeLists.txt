cmake_minimum_required(VERSION 3.20)
project(heddle VERSION 0.4.0 LANGUAGES C)

option(HEDDLE_PYTHON "Build the Python extension" ON)
option(HEDDLE_TESTS "Build the C tests, for ctest" OFF)
set(HEDDLE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
option(HEDDLE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

# The compiler folds constants with the host's arithmetic, which must round as a kernel's does.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-plt $<$<BOOL:${HEDDLE_WERROR}>:-Werror>)
if(HEDDLE_SANITIZE)
  add_compile_options(-fsanitize=${HEDDLE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HEDDLE_SANITIZE})
endif()
find_package(Threads REQUIRED)

# All that runs a kernel. libheddle needs no more.
file(GLOB runtime_sources CONFIGURE_DEPENDS src/base/*.c src/runtime/*.c src/backends/*/*.c)
add_library(heddle_runtime STATIC ${runtime_sources} src/export/read.c)
# Tables of functions fix their signatures, and not every entry needs every parameter.
target_compile_options(heddle_runtime PUBLIC -Wno-unused-parameter)
target_include_directories(heddle_runtime PUBLIC src)
target_compile_definitions(heddle_runtime PRIVATE _GNU_SOURCE)
target_link_libraries(heddle_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/compiler/*.c src/dispatch/*.c src/loops/*.c)
add_library(heddle_core STATIC EXCLUDE_FROM_ALL ${core_sources} src/export/write.c)
target_compile_definitions(heddle_core PRIVATE _GNU_SOURCE)
target_link_libraries(heddle_core PUBLIC heddle_runtime)
include(cmake/prelude.cmake)

if(NOT SKBUILD)
  include(cmake/library.cmake)
endif()

if(HEDDLE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  file(GLOB python_sources CONFIGURE_DEPENDS src/python/*.c src/python/*/*.c)
  python_add_library(_core MODULE WITH_SOABI ${python_sources})
  target_link_libraries(_core PRIVATE heddle_core Python::NumPy)
  install(TARGETS _core DESTINATION heddle)
  install(FILES python/heddle.pth DESTINATION .)
  if(NOT SKBUILD)
    # A plain CMake build puts the extension beside the Python source, for PYTHONPATH=python.
    set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/heddle)
  endif()
endif()

if(HEDDLE_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
