# Programs of their own, so that they run under sanitizers and emulators without Python.
add_executable(kernels_test products_test.cpp mixers_test.cpp rowwise_test.cpp elementary_test.cpp
                            check.cpp)
target_link_libraries(kernels_test PRIVATE edge0_kernels ggml-base)

add_executable(digests_test digests_test.cpp check.cpp)
target_link_libraries(digests_test PRIVATE edge0::edge0)

add_executable(threads_test thread_pool_test.cpp slots_test.cpp check.cpp)
target_link_libraries(threads_test PRIVATE edge0::edge0)
