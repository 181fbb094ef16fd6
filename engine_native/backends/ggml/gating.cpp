#include "backends/ggml/gating.h"

namespace edge0::ggml {

using kernels::Nonlinearity;

ggml_tensor* activated(Builder& g, Nonlinearity function, ggml_tensor* x) {
  x = g.contiguous(x);
  switch (function) {
    case Nonlinearity::kSilu:
      return ggml_silu(g, x);
    case Nonlinearity::kGelu:
      return ggml_gelu_erf(g, x);
    case Nonlinearity::kGeluTanh:
      return ggml_gelu(g, x);
    case Nonlinearity::kGeluQuick:
      return ggml_gelu_quick(g, x);
    case Nonlinearity::kTanh:
      return ggml_tanh(g, x);
    case Nonlinearity::kSigmoid:
      return ggml_sigmoid(g, x);
    case Nonlinearity::kIdentity:
      break;
  }
  return x;
}

std::optional<ggml_glu_op> glu_for(kernels::Gating gating) {
  if (!gating.is_plain()) return std::nullopt;
  if (gating.function == Nonlinearity::kSilu) return GGML_GLU_OP_SWIGLU;
  if (gating.function == Nonlinearity::kGeluTanh) return GGML_GLU_OP_GEGLU;
  return std::nullopt;
}

ggml_tensor* gated(Builder& g, kernels::Gating gating, ggml_tensor* x, ggml_tensor* gates) {
  if (const auto glu = glu_for(gating)) return ggml_glu_split(g, gates, x, *glu);
  if (gating.function == Nonlinearity::kGeluQuick && gating.offset == 1) {
    return ggml_swiglu_oai(g, gates, x, kernels::kQuickGeluSlope, gating.limit);
  }
  gates = activated(g, gating.function, gates);
  if (gating.is_plain()) return ggml_mul(g, gates, x);
  x = ggml_clamp(g, g.contiguous(x), -gating.limit, gating.limit);
  if (gating.offset != 0) x = ggml_scale_bias(g, x, 1, gating.offset);
  return ggml_mul(g, ggml_clamp(g, gates, -kernels::kNoLimit, gating.limit), x);
}

}  // namespace edge0::ggml
