cmake_minimum_required(VERSION 3.25)
project(edge0 LANGUAGES C CXX)

option(EDGE0_PYTHON "Build the Python module" ${PROJECT_IS_TOP_LEVEL})
option(EDGE0_TESTS "Build the native tests" OFF)
set(EDGE0_INSTRUMENT "" CACHE STRING "A list of sanitizer or profiler flags for our own code")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# All libraries lie in one folder, in the build tree as in the wheel.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
if(APPLE)
  set(CMAKE_INSTALL_RPATH "@loader_path")
else()
  set(CMAKE_INSTALL_RPATH "$ORIGIN")
endif()

include(cmake/ggml.cmake)
# After GGML, which is not ours to instrument, and slow to build that way.
add_compile_options(${EDGE0_INSTRUMENT})
add_link_options(${EDGE0_INSTRUMENT})
include(cmake/kernels.cmake)
find_package(Threads REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS engine_native/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "engine_native/(bindings|kernels|tests)/")
add_library(edge0 STATIC ${core_sources})
add_library(edge0::edge0 ALIAS edge0)
target_include_directories(edge0 SYSTEM PRIVATE "${ggml_source}/src")
target_compile_features(edge0 PUBLIC cxx_std_17)
target_link_libraries(edge0 PUBLIC edge0_kernels ggml-base Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(edge0 ${ggml_backends})

if(EDGE0_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  file(GLOB binding_sources CONFIGURE_DEPENDS engine_native/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  set_property(SOURCE engine_native/bindings/version.cpp
               PROPERTY COMPILE_DEFINITIONS "EDGE0_COMMIT=\"${commit}\"")
  target_link_libraries(_core PRIVATE edge0::edge0)
  install(TARGETS _core ggml-base ${ggml_backends} LIBRARY DESTINATION edge0/native COMPONENT python)
endif()

if(EDGE0_TESTS)
  add_subdirectory(engine_native/tests)
endif()
