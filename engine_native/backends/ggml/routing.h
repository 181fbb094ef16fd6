#pragma once

#include "backends/ggml/lowering.h"

namespace edge0::ggml {

struct Routing {
  ggml_tensor* choices;  // [used][tokens]
  ggml_tensor* shares;   // [1][used][tokens]
};

// Routes on the device, given the products of the router's weight.
Routing route(Lowering& g, const Router& router, ggml_tensor* products);

}  // namespace edge0::ggml
