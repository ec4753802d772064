# Only to check our declarations against: nothing else needs a toolkit.
find_path(CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda PATH_SUFFIXES include)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_link_libraries(${name} PRIVATE heddle_core)
  add_test(NAME ${name} COMMAND ${name})
  # NVIDIA's driver maps memory where AddressSanitizer would otherwise keep a gap.
  set_tests_properties(${name} PROPERTIES
                       SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT ASAN_OPTIONS=protect_shadow_gap=0)
endforeach()

target_sources(test_api PRIVATE ${api_sources})
target_include_directories(test_api PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(test_api PRIVATE STORED="${PROJECT_SOURCE_DIR}/tests/data/saxpy-format-1.heddle")
target_link_options(test_api PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign)

if(CUDA_HEADERS)
  target_include_directories(test_cuda_api SYSTEM PRIVATE ${CUDA_HEADERS})
endif()
