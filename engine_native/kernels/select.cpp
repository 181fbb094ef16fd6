// Which back ends this processor runs.
#include "kernels/kernels.h"
#include "kernels/limit_loops.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace edge0::kernels {

extern const Backend portable, avx2, avx_vnni, avx512_vnni, amx, neon_dotprod, neon_i8mm;
extern const LimitLoops portable_limits, avx2_limits, avx_vnni_limits, avx512_vnni_limits,
    amx_limits, neon_dotprod_limits, neon_i8mm_limits;

namespace {

struct Choice {
  const Backend* backend;
  const LimitLoops* limits;
};

#if defined(__x86_64__)
// Clang 14 has no name for these features in __builtin_cpu_supports.
bool has_f16c() {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

[[maybe_unused]] bool has_avx_vnni() {
  constexpr unsigned kAvxVnni = 1 << 4;
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & kAvxVnni);
}

// Linux lends the tile registers only to a process that has asked for them.
[[maybe_unused]] bool obtain_amx() {
#if defined(__linux__)
  constexpr unsigned kTilesAndBytes = 0b11 << 24;
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
         (edx & kTilesAndBytes) == kTilesAndBytes &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}
#endif

std::vector<Choice> detect() {
  std::vector<Choice> found;
#if defined(EDGE0_HAS_AVX512_VNNI)
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw")) {
    if (obtain_amx()) found.push_back({&amx, &amx_limits});
    found.push_back({&avx512_vnni, &avx512_vnni_limits});
  }
#endif
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c() &&
      __builtin_cpu_supports("bmi2")) {
#if defined(EDGE0_HAS_AVX_VNNI)
    if (has_avx_vnni()) found.push_back({&avx_vnni, &avx_vnni_limits});
#endif
    found.push_back({&avx2, &avx2_limits});
  }
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) {
    if (getauxval(AT_HWCAP2) & HWCAP2_I8MM) found.push_back({&neon_i8mm, &neon_i8mm_limits});
    found.push_back({&neon_dotprod, &neon_dotprod_limits});
  }
#elif defined(__aarch64__) && defined(__APPLE__)
  found.push_back({&neon_dotprod, &neon_dotprod_limits});
#endif
  found.push_back({&portable, &portable_limits});
  return found;
}

const std::vector<Choice>& choices() {
  static const std::vector<Choice> detected = detect();
  return detected;
}

}  // namespace

std::vector<const Backend*> supported() {
  std::vector<const Backend*> backends;
  for (const Choice& choice : choices()) backends.push_back(choice.backend);
  return backends;
}

const Backend& best() { return *choices().front().backend; }

const Backend* find(std::string_view name) {
  for (const Choice& choice : choices()) {
    if (choice.backend->name == name) return choice.backend;
  }
  return nullptr;
}

const LimitLoops& limit_loops() { return *choices().front().limits; }

}  // namespace edge0::kernels
