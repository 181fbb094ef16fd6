// Nonlinearities and gates, in GGML's operations.
#pragma once

#include <optional>

#include "backends/ggml/builder.h"
#include "kernels/nonlinearity.h"

namespace edge0::ggml {

ggml_tensor* activated(Builder& g, kernels::Nonlinearity function, ggml_tensor* x);
ggml_tensor* gated(Builder& g, kernels::Gating gating, ggml_tensor* x, ggml_tensor* gates);
// The one operation that does all of it, also on gates and values side by side, if there is one.
std::optional<ggml_glu_op> glu_for(kernels::Gating gating);

}  // namespace edge0::ggml
