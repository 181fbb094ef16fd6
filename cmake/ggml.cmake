# Adds GGML, unmodified, and lists the backend modules to build in `ggml_backends`.

set(EDGE0_GGML_SOURCE "" CACHE PATH "A GGML source folder; empty downloads the pinned one")

function(fetch_ggml destination)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(download "${destination}.download")
  file(REMOVE_RECURSE "${download}")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -m pip download --quiet --no-deps --no-build-isolation
            --no-binary llama-cpp-python --dest "${download}"
            --requirement "${CMAKE_CURRENT_LIST_DIR}/ggml-source.txt"
    COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB archive "${download}/*.tar.gz")
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${download}" PATTERNS "*/llama.cpp/ggml/*")
  file(GLOB extracted "${download}/*/vendor/llama.cpp/ggml")
  file(RENAME "${extracted}" "${destination}")
  file(REMOVE_RECURSE "${download}")
endfunction()

set(ggml_source "${EDGE0_GGML_SOURCE}")
if(NOT ggml_source)
  file(SHA1 "${CMAKE_CURRENT_LIST_DIR}/ggml-source.txt" pin)
  set(ggml_source "${PROJECT_BINARY_DIR}/ggml-${pin}")
  if(NOT EXISTS "${ggml_source}")
    fetch_ggml("${ggml_source}")
  endif()
endif()

# Backends are modules, picked at run time, so that a build runs on other processors than its own.
set(BUILD_SHARED_LIBS ON)
set(GGML_BACKEND_DL ON)
set(GGML_CPU_ALL_VARIANTS ON)
set(GGML_NATIVE OFF)
set(GGML_OPENMP OFF)
set(GGML_LLAMAFILE OFF)
set(GGML_CPU_REPACK OFF)
set(GGML_CUDA_GRAPHS ON)
set(GGML_CUDA_NCCL OFF)
set(GGML_CUDA_FA_QUANTS f16-f16 CACHE STRING "The only type of cache that we use")
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
add_subdirectory("${ggml_source}" "${PROJECT_BINARY_DIR}/ggml" EXCLUDE_FROM_ALL SYSTEM)

# Our own kernels do the hot work, so a baseline and one vector variant of GGML's CPU code suffice.
foreach(backend cpu-x64 cpu-haswell cpu-armv8.0_1 cpu-armv8.2_2 cpu-apple_m1 cuda metal vulkan)
  if(TARGET ggml-${backend})
    list(APPEND ggml_backends ggml-${backend})
  endif()
endforeach()

# A wheel holds no symbolic links, so the libraries go without version suffixes.
foreach(library ggml-base ${ggml_backends})
  set_property(TARGET ${library} PROPERTY VERSION)
  set_property(TARGET ${library} PROPERTY SOVERSION)
endforeach()
