#include "kernels/kernels.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace edge0::kernels {

extern const Backend portable, avx2, avx512_vnni, neon_dotprod;

std::vector<const Backend*> supported() {
  std::vector<const Backend*> backends;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw")) {
    backends.push_back(&avx512_vnni);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi2")) {
    backends.push_back(&avx2);
  }
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) backends.push_back(&neon_dotprod);
#elif defined(__aarch64__) && defined(__APPLE__)
  backends.push_back(&neon_dotprod);
#endif
  backends.push_back(&portable);
  return backends;
}

const Backend& best() {
  static const Backend& backend = *supported().front();
  return backend;
}

}  // namespace edge0::kernels
