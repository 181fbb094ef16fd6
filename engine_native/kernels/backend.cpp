// The table of one back end. The build compiles this file once for each, named by EDGE0_BACKEND.
#include "kernels/attention.h"
#include "kernels/delta_rule.h"
#include "kernels/float_product.h"
#include "kernels/grid_formats.h"
#include "kernels/kernels.h"
#include "kernels/limits.h"
#include "kernels/quantized_product.h"
#include "kernels/rowwise.h"

#define EDGE0_QUOTE(name) #name
#define EDGE0_NAME(backend) EDGE0_QUOTE(backend)

namespace edge0::kernels {
namespace {

const ProductKernel* product(ggml_type type) {
  static constexpr struct {
    ggml_type type;
    ProductKernel kernel;
  } kProducts[] = {
      {GGML_TYPE_F32, FloatProduct<Floats>::kKernel},
      {GGML_TYPE_F16, FloatProduct<Halves>::kKernel},
      {GGML_TYPE_BF16, FloatProduct<BrainFloats>::kKernel},
      {GGML_TYPE_Q8_0, QuantizedProduct<Q8_0>::kKernel},
      {GGML_TYPE_Q4_0, QuantizedProduct<Q4_0>::kKernel},
      {GGML_TYPE_Q4_1, QuantizedProduct<Q4_1>::kKernel},
      {GGML_TYPE_Q5_0, QuantizedProduct<Q5_0>::kKernel},
      {GGML_TYPE_Q5_1, QuantizedProduct<Q5_1>::kKernel},
      {GGML_TYPE_Q2_K, QuantizedProduct<Q2_K>::kKernel},
      {GGML_TYPE_Q3_K, QuantizedProduct<Q3_K>::kKernel},
      {GGML_TYPE_Q4_K, QuantizedProduct<Q4_K>::kKernel},
      {GGML_TYPE_Q5_K, QuantizedProduct<Q5_K>::kKernel},
      {GGML_TYPE_Q6_K, QuantizedProduct<Q6_K>::kKernel},
      {GGML_TYPE_IQ1_S, QuantizedProduct<GridFormat<IQ1_S>>::kKernel},
      {GGML_TYPE_IQ1_M, QuantizedProduct<GridFormat<IQ1_M>>::kKernel},
      {GGML_TYPE_IQ2_XXS, QuantizedProduct<GridFormat<IQ2_XXS>>::kKernel},
      {GGML_TYPE_IQ2_XS, QuantizedProduct<GridFormat<IQ2_XS>>::kKernel},
      {GGML_TYPE_IQ2_S, QuantizedProduct<GridFormat<IQ2_S>>::kKernel},
      {GGML_TYPE_IQ3_XXS, QuantizedProduct<GridFormat<IQ3_XXS>>::kKernel},
      {GGML_TYPE_IQ3_S, QuantizedProduct<GridFormat<IQ3_S>>::kKernel},
      {GGML_TYPE_IQ4_NL, QuantizedProduct<IQ4_NL>::kKernel},
      {GGML_TYPE_IQ4_XS, QuantizedProduct<IQ4_XS>::kKernel},
  };
  for (const auto& entry : kProducts) {
    if (entry.type == type) return &entry.kernel;
  }
  return nullptr;
}

}  // namespace

extern const Backend EDGE0_BACKEND{EDGE0_NAME(EDGE0_BACKEND),
                                   product,
                                   store_key_value,
                                   attend,
                                   delta_rule,
                                   convolve,
                                   sum_of_squares,
                                   maximum,
                                   scaled_product,
                                   add_scaled,
                                   silu_gate,
                                   sigmoid_gate,
                                   exponentiate,
                                   read_memory,
                                   multiply_bytes};

}  // namespace edge0::kernels
