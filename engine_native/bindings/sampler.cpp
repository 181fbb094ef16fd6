#include "sampling/sampler.h"

#include "bindings/bindings.h"

namespace edge0::bindings {
namespace {

Sampler make_sampler(float temperature, int64_t top_k, float top_p, float min_p,
                     float repetition_penalty, float presence_penalty, float frequency_penalty,
                     uint64_t seed, std::map<int32_t, float> logit_bias,
                     const std::vector<int32_t>& prompt) {
  return Sampler({temperature, top_k, top_p, min_p, repetition_penalty, presence_penalty,
                  frequency_penalty, seed, std::move(logit_bias)},
                 prompt);
}

int32_t sample(Sampler& sampler, const py::buffer& buffer,
               const std::optional<py::buffer>& allowed) {
  const Items<const float> logits(buffer);
  if (!allowed) return sampler.sample(logits.data(), logits.size());
  const Items<const uint8_t> mask(*allowed);
  return sampler.sample(logits.data(), logits.size(), {mask.data(), mask.size()});
}

int32_t foresee(Sampler& sampler, const py::buffer& buffer, int ahead) {
  const Items<const float> logits(buffer);
  return sampler.foresee(logits.data(), logits.size(), ahead);
}

auto logprobs_of(const py::buffer& buffer, int32_t token, int top) {
  const Items<const float> logits(buffer);
  Logprobs result = logprobs(logits.data(), logits.size(), token, top);
  return std::pair(result.chosen, std::move(result.top));
}

}  // namespace

void bind_sampler(py::module_& module) {
  py::class_<Sampler>(module, "Sampler")
      .def(py::init(&make_sampler), py::kw_only(), "temperature"_a = 1.0f, "top_k"_a = 0,
           "top_p"_a = 1.0f, "min_p"_a = 0.0f, "repetition_penalty"_a = 1.0f,
           "presence_penalty"_a = 0.0f, "frequency_penalty"_a = 0.0f, "seed"_a = 0,
           "logit_bias"_a = py::dict(), "prompt"_a = py::tuple())
      .def("foresee", foresee, "logits"_a, "ahead"_a)
      .def("sample", sample, "logits"_a, "allowed"_a = py::none());
  module.def("logprobs", logprobs_of, "logits"_a, "token"_a, "top"_a);
}

}  // namespace edge0::bindings
