# The target `edge0_kernels`: one source, compiled once for each vector back end of the processor.

add_library(edge0_kernels STATIC engine_native/kernels/select.cpp engine_native/kernels/elementary.cpp
                                 engine_native/kernels/products/grids.cpp)
target_include_directories(edge0_kernels PUBLIC engine_native "${ggml_source}/include")
target_include_directories(edge0_kernels SYSTEM PRIVATE "${ggml_source}/src")
# Contraction would let the compiler round one expression differently in different loops.
target_compile_options(edge0_kernels PUBLIC -ffp-contract=off -Wall -Wextra)

set(EDGE0_OMIT_KERNELS "" CACHE STRING "Back ends not to build: avx_vnni, avx512_vnni or both")

function(add_kernel_backend name)
  string(TOUPPER ${name} upper_name)
  target_compile_definitions(edge0_kernels PRIVATE EDGE0_HAS_${upper_name})
  add_library(edge0_${name} OBJECT engine_native/kernels/backend.cpp
                                   engine_native/kernels/limit_loops.cpp)
  target_include_directories(edge0_${name} PRIVATE engine_native)
  target_include_directories(edge0_${name} SYSTEM PRIVATE "${ggml_source}/include")
  target_compile_definitions(edge0_${name} PRIVATE EDGE0_BACKEND=${name} EDGE0_LIMITS=${name}_limits
                                                   "EDGE0_SIMD=\"kernels/simd/${name}.h\"")
  target_compile_options(edge0_${name} PRIVATE -ffp-contract=off -Wall -Wextra ${ARGN})
  target_sources(edge0_kernels PRIVATE $<TARGET_OBJECTS:edge0_${name}>)
endfunction()

add_kernel_backend(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernel_backend(avx2 -march=haswell -mtune=znver2)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mavxvnni EDGE0_COMPILES_AVX_VNNI)
  if(EDGE0_COMPILES_AVX_VNNI AND NOT "avx_vnni" IN_LIST EDGE0_OMIT_KERNELS)
    add_kernel_backend(avx_vnni -march=haswell -mavxvnni -mtune=znver2)
  endif()
  if(NOT "avx512_vnni" IN_LIST EDGE0_OMIT_KERNELS)
    add_kernel_backend(avx512_vnni -march=cascadelake -mprefer-vector-width=512)
    # The `amx` back end differs only in some products, so it shares the rest of this one's code.
    target_compile_definitions(edge0_avx512_vnni PRIVATE EDGE0_AMX)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernel_backend(neon_dotprod -march=armv8.2-a+dotprod)
  add_kernel_backend(neon_i8mm -march=armv8.2-a+dotprod+i8mm)
endif()
