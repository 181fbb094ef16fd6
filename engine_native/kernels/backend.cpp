// The table of one back end. The build compiles this file once for each, named by EDGE0_BACKEND.
#include "kernels/attention.h"
#include "kernels/kernels.h"
#include "kernels/products/float_product.h"
#include "kernels/products/grid_formats.h"
#include "kernels/products/quantized_product.h"
#include "kernels/products/strip_product.h"
#include "kernels/recurrent.h"
#include "kernels/rowwise.h"

#if EDGE0_LANES == 16
#include "kernels/products/wide_float_product.h"
#endif

#ifdef EDGE0_AMX
#include "kernels/products/amx_product.h"
#endif

#ifdef EDGE0_MATRIX_PRODUCTS
#include "kernels/products/i8mm_block.h"
#endif

#define EDGE0_QUOTE(name) #name
#define EDGE0_NAME(backend) EDGE0_QUOTE(backend)

namespace edge0::kernels {

namespace {

#if EDGE0_LANES == 16
template <class F, ggml_type kType>
constexpr ProductKernel kFloatKernel = WideFloatProduct<F, kType>::kKernel;
#else
template <class F, ggml_type>
constexpr ProductKernel kFloatKernel = FloatProduct<F>::kKernel;
#endif

template <template <class> class Quantized>
const ProductKernel* product(ggml_type type) {
  static constexpr struct {
    ggml_type type;
    ProductKernel kernel;
  } kProducts[] = {
      {GGML_TYPE_Q8_0, Quantized<Q8_0>::kKernel},
      {GGML_TYPE_Q4_0, Quantized<Q4_0>::kKernel},
      {GGML_TYPE_Q4_1, Quantized<Q4_1>::kKernel},
      {GGML_TYPE_Q5_0, Quantized<Q5_0>::kKernel},
      {GGML_TYPE_Q5_1, Quantized<Q5_1>::kKernel},
      {GGML_TYPE_MXFP4, Quantized<MXFP4>::kKernel},
      {GGML_TYPE_Q2_K, Quantized<Q2_K>::kKernel},
      {GGML_TYPE_Q3_K, Quantized<Q3_K>::kKernel},
      {GGML_TYPE_Q4_K, Quantized<Q4_K>::kKernel},
      {GGML_TYPE_Q5_K, Quantized<Q5_K>::kKernel},
      {GGML_TYPE_Q6_K, Quantized<Q6_K>::kKernel},
      {GGML_TYPE_IQ1_S, Quantized<IQ1_S>::kKernel},
      {GGML_TYPE_IQ1_M, Quantized<IQ1_M>::kKernel},
      {GGML_TYPE_IQ2_XXS, Quantized<IQ2_XXS>::kKernel},
      {GGML_TYPE_IQ2_XS, Quantized<IQ2_XS>::kKernel},
      {GGML_TYPE_IQ2_S, Quantized<IQ2_S>::kKernel},
      {GGML_TYPE_IQ3_XXS, Quantized<IQ3_XXS>::kKernel},
      {GGML_TYPE_IQ3_S, Quantized<IQ3_S>::kKernel},
      {GGML_TYPE_IQ4_NL, Quantized<IQ4_NL>::kKernel},
      {GGML_TYPE_IQ4_XS, Quantized<IQ4_XS>::kKernel},
      {GGML_TYPE_F32, kFloatKernel<Floats, GGML_TYPE_F32>},
      {GGML_TYPE_F16, kFloatKernel<Halves, GGML_TYPE_F16>},
      {GGML_TYPE_BF16, kFloatKernel<BrainFloats, GGML_TYPE_BF16>},
      {GGML_TYPE_I16, StripProduct::kKernel},
  };
  for (const auto& entry : kProducts) {
    if (entry.type == type) return &entry.kernel;
  }
  return nullptr;
}

template <template <class> class Quantized>
constexpr Backend table(const char* name) {
  return {name,  product<Quantized>, store_key_value, attend_block, merge_partials, finish_partial,
          recur, convolve,           sum_of_squares,  maximum,      scaled_product, add_scaled,
          gate,  activate,           layer_norm,      exponentiate};
}

}  // namespace

#ifdef EDGE0_MATRIX_PRODUCTS
extern const Backend EDGE0_BACKEND = table<I8mmProduct>(EDGE0_NAME(EDGE0_BACKEND));
#else
extern const Backend EDGE0_BACKEND = table<QuantizedProduct>(EDGE0_NAME(EDGE0_BACKEND));
#endif
#ifdef EDGE0_AMX
extern const Backend amx = table<AmxWhereItPays>("amx");
#endif

}  // namespace edge0::kernels
