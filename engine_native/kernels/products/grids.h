// GGML's grids for the IQ1, IQ2 and IQ3 formats, with each entry in one word.
#pragma once

#include <cstdint>

namespace edge0::kernels {

struct Grids {
  Grids();

  // Eight weights, as the ranks of their three levels: four in low nibbles, then four in high ones.
  uint32_t iq1[2048], iq2_xxs[256], iq2_xs[512], iq2_s[1024];
  // Four magnitudes.
  uint32_t iq3_xxs[256], iq3_s[512];
};

extern const Grids kGrids;

}  // namespace edge0::kernels
