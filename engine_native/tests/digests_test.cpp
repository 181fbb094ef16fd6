// Two small models, which have every operation of a decoder between them, give stored digests on
// each back end, the first for each weight type. Other tests show that values are right; this one,
// that all processors agree.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <sstream>

#include "check.h"
#include "model.h"

namespace edge0::test {
namespace {

constexpr int kWidth = 256, kVocabulary = 75, kHeadSize = 32, kExperts = 3;

// Random weights in a file. It draws only whole numbers, whose stream the C++ standard fixes.
class RandomWeights {
 public:
  explicit RandomWeights(ggml_type type) : type_(type) {
    while (blocks_.size() < 61) {
      std::string block(ggml_type_size(type), 0);
      for (char& byte : block) byte = static_cast<char>(random_());
      if (is_of_usual_size(block)) blocks_.push_back(block);
    }
  }
  ~RandomWeights() { std::filesystem::remove(path_); }

  TensorRef matrix(const std::vector<int64_t>& shape) {
    std::string bytes;
    for (int64_t i = 0; i < count(shape) / ggml_blck_size(type_); ++i) {
      bytes += blocks_[random_() % blocks_.size()];
    }
    return append(type_, shape, bytes);
  }

  TensorRef floats(const std::vector<int64_t>& shape, float least, float most) {
    std::string bytes;
    for (int64_t i = 0; i < count(shape); ++i) {
      const float value = least + (most - least) * (random_() % 1000) / 1000;
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    return append(GGML_TYPE_F32, shape, bytes);
  }

  // Until then the tensors have no file.
  void write() const {
    std::ofstream(path_).write(contents_.data(), contents_.size());
    const auto file = std::make_shared<const File>(path_);
    for (const TensorRef& tensor : tensors_) tensor->file = file;
  }

 private:
  static int64_t count(const std::vector<int64_t>& shape) {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }

  bool is_of_usual_size(const std::string& block) const {
    std::vector<float> values(ggml_blck_size(type_));
    if (type_ == GGML_TYPE_F32) {
      block.copy(reinterpret_cast<char*>(values.data()), sizeof(float));
    } else {
      ggml_get_type_traits(type_)->to_float(block.data(), values.data(), values.size());
    }
    const auto all_below = [&](float bound) {
      return std::all_of(values.begin(), values.end(),
                         [=](float v) { return std::abs(v) < bound; });
    };
    return all_below(0.2f) && !all_below(0.02f);
  }

  TensorRef append(ggml_type type, const std::vector<int64_t>& shape, const std::string& bytes) {
    const Tensor tensor{"", type, shape, nullptr, contents_.size(), bytes.size()};
    contents_ += bytes;
    return tensors_.emplace_back(std::make_shared<Tensor>(tensor));
  }

  ggml_type type_;
  std::mt19937 random_{1};
  std::vector<std::string> blocks_;
  std::string contents_;
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("edge0-digests-" + std::to_string(getpid()));
  std::vector<TensorRef> tensors_;
};

// Tensors are drawn in braces or in statements of their own, where C++ fixes the order.
class SmallModel {
 public:
  Graph graph;

 protected:
  explicit SmallModel(ggml_type type) : weights_(type) {}

  TensorRef gains(int size) { return weights_.floats({size}, 0.5f, 1.5f); }
  Projection projection(int rows) { return {weights_.matrix({kWidth, rows}), nullptr}; }
  Value norm(Value x) { return graph.norm(x, {gains(kWidth), 1e-5f}); }

  MlpWeights mlp_weights(const std::vector<int64_t>& shape) {
    return {weights_.matrix(shape), weights_.matrix(shape), weights_.matrix(shape)};
  }

  Router router(int experts) {
    Router made{};
    made.weight = weights_.floats({kWidth, experts}, -0.1f, 0.1f);
    made.used = 2;
    made.normalize = true;
    return made;
  }

  RandomWeights weights_;
};

// Those of Llama, Granite and Qwen.
class UsualOperations : public SmallModel {
 public:
  explicit UsualOperations(ggml_type type) : SmallModel(type) {
    const TensorRef table = weights_.matrix({kWidth, kVocabulary});
    Value x = graph.embed({table, 3});
    x = graph.add(x, attention(norm(x), /*gated=*/false), 0.7f);
    x = graph.add(x, delta_rule(norm(x)), 1);
    x = graph.add(x, attention(norm(x), /*gated=*/true), 1);
    x = graph.add(x, experts(norm(x)), 1);
    graph.scale(graph.linear(norm(graph.keep_outputs(x)), {{{table, nullptr}}})[0], 0.9f);
    weights_.write();
  }

 private:
  Value attention(Value x, bool gated) {
    const Projection biased{weights_.matrix({kWidth, kHeadSize}),
                            weights_.floats({kHeadSize}, -1, 1)};
    const auto heads =
        graph.linear(x, {{projection(gated ? 2 * kWidth : kWidth), biased, projection(kHeadSize)}});
    const Value rotation = graph.rotation({kHeadSize / 2, 1e4f, 0.5f, gains(kHeadSize / 4)});
    const int window = gated ? 20 : 0;
    return graph.attention(heads[0], heads[1], heads[2], rotation,
                           {kHeadSize, 0.2f, window, /*interleaved=*/!gated, gated,
                            gains(kHeadSize), gains(kHeadSize), 1e-6f});
  }

  Value delta_rule(Value x) {
    constexpr int kHeads = kWidth / kHeadSize, kChannels = kWidth + 2 * kHeadSize;
    const auto parts = graph.linear(
        x, {{projection(kChannels), projection(kWidth), projection(kHeads), projection(kHeads)}});
    const Value mixed = graph.convolution(
        parts[0], {weights_.floats({4, kChannels}, -1, 1), nullptr, /*silu=*/true});
    const Value recalled =
        graph.delta_rule(mixed, parts[2], parts[3],
                         {1, kHeadSize, /*grouped=*/false, weights_.floats({kHeads}, -0.3f, 0),
                          weights_.floats({kHeads}, -1, 1), /*decay_bound=*/0, 1e-6f});
    return graph.gate(graph.norm(recalled, {gains(kHeadSize), 1e-6f, kHeads}), parts[1], {});
  }

  Value experts(Value x) {
    const Value routed =
        graph.experts(x, {router(kExperts), mlp_weights({kWidth, kWidth, kExperts}), {}});
    const Value shared = graph.mlp(x, mlp_weights({kWidth, kWidth}));
    const Value gate = graph.linear(x, {{{weights_.matrix({kWidth}), nullptr}}})[0];
    return graph.add(routed, graph.sigmoid_gate(shared, gate), 1);
  }
};

// What Gemma, gpt-oss, Granite 4, GLM, Ling and BERT add.
class FurtherOperations : public SmallModel {
 public:
  explicit FurtherOperations(ggml_type type) : SmallModel(type) {
    const TensorRef table = weights_.matrix({kWidth, kVocabulary});
    Value x = graph.embed({table, 3});
    x = graph.add(x, latent_attention(norm(x)), 1);
    x = graph.add(x, state_space(norm(x)), 1);
    x = graph.add(x, delta_rule_by_channel(norm(x)), 1);
    const Value attended = attention_with_sinks(norm(x));
    x = graph.keep_outputs(graph.add(x, attended, 1));
    x = graph.add(x, graph.attention_again(norm(x), attended, nullptr), 1);
    x = graph.add(x, experts(norm(x)), 1);
    const Value normed = graph.activate(graph.layer_norm(x, {gains(kWidth), gains(kWidth), 1e-5f}),
                                        Nonlinearity::kGelu);
    x = graph.add(x, graph.mlp(normed, mlp_weights({kWidth, kWidth}), {Nonlinearity::kGeluTanh}),
                  1);
    graph.activate(graph.linear(norm(x), {{{table, nullptr}}})[0], Nonlinearity::kTanh);
    weights_.write();
  }

 private:
  using Nonlinearity = kernels::Nonlinearity;
  static constexpr int kHeads = kWidth / kHeadSize;

  Value yarn() {
    op::Rotation rotation{kHeadSize, 1e4f, 0.25f};
    rotation.ramp = {1.5f, 9};
    rotation.magnitude = 1.1f;
    return graph.rotation(rotation);
  }

  Value latent_attention(Value x) {
    op::Attention attention{kWidth + kHeadSize, 0.1f};
    attention.latent_size = kWidth;
    const auto parts =
        graph.linear(x, {{projection(2 * attention.head_size), projection(attention.head_size)}});
    const Value attended = graph.attention(parts[0], parts[1], std::nullopt, yarn(), attention);
    return graph.head_linear(attended, {weights_.matrix({kWidth, kWidth / 2, 2})});
  }

  Value attention_with_sinks(Value x) {
    op::Attention attention{kHeadSize, 0.2f};
    attention.normed_values = true;
    attention.sinks = gains(kHeads);
    attention.sharpening = 0.1f;
    attention.sharpening_period = 7;
    const auto parts = graph.linear(x, {{projection(kWidth), projection(kHeadSize)}});
    return graph.attention(parts[0], parts[1], parts[1], yarn(), attention);
  }

  Value state_space(Value x) {
    constexpr int kChannels = kWidth + 4 * kHeadSize;
    const auto parts = graph.linear(x, {{projection(kChannels), projection(kHeads)}});
    const Value mixed =
        graph.convolution(parts[0], {weights_.floats({3, kChannels}, -1, 1), gains(kChannels)});
    return norm(graph.state_space(
        mixed, parts[1],
        {2, kHeadSize, weights_.floats({kHeads}, -0.3f, 0), gains(kHeads), gains(kHeads)}));
  }

  Value delta_rule_by_channel(Value x) {
    const auto parts = graph.linear(
        x, {{projection(kWidth + 4 * kHeadSize), projection(kHeads), projection(kWidth)}});
    return graph.delta_rule(
        parts[0], parts[1], parts[2],
        {2, kHeadSize, /*grouped=*/true, gains(kHeads), gains(kWidth), /*decay_bound=*/-1, 1e-6f});
  }

  Value experts(Value x) {
    constexpr int kCount = 4;
    Router grouped = router(kCount);
    grouped.sigmoid = true;
    grouped.choice_bias = weights_.floats({kCount}, -0.1f, 0.1f);
    grouped.groups = 2;
    const auto biases = [&] { return weights_.floats({kWidth, kCount}, -1, 1); };
    return graph.experts(x, {grouped,
                             mlp_weights({kWidth, kWidth, kCount}),
                             {Nonlinearity::kGeluQuick, /*limit=*/1, /*offset=*/1},
                             MlpWeights{biases(), biases(), biases()}});
  }
};

// FNV-1a
struct Digest {
  uint32_t value = 2166136261;

  void add(const void* data, size_t size) {
    for (size_t i = 0; i < size; ++i)
      value = (value ^ static_cast<const uint8_t*>(data)[i]) * 16777619;
  }
};

struct Stored {
  ggml_type type;
  uint32_t logits;
  uint32_t samples;  // the tokens and their logprobs
  int prompt = 19;
};

std::pair<uint32_t, uint32_t> digests(const Graph& graph, const kernels::Backend* backend,
                                      int prompt) {
  constexpr int kDraws = 6;
  ModelOptions options;
  options.context = options.step_rows = prompt + kDraws;
  options.threads = options.prefill_threads = 2;
  options.cpu_kernels = backend;
  Model model(std::make_shared<Ledger>(1 << 30), graph, options);
  Sequence sequence(model.pages(), {}, {});
  SamplingOptions sampling;
  sampling.temperature = 1.5f;
  sampling.top_p = 0.95f;
  Sampler sampler(sampling, {});

  std::vector<int32_t> tokens;
  for (int i = 0; i < prompt; ++i) tokens.push_back(i * i % kVocabulary);
  Digest logits, samples;
  for (int i = 0; i < kDraws; ++i) {
    const std::vector<Model::Input> inputs{{&sequence, tokens, 1, nullptr}};
    model.run(model.prepare(inputs, {}));
    Model::commit(inputs);
    const int32_t token = sampler.sample(model.logits(0), kVocabulary);
    const float logprob = logprobs(model.logits(0), kVocabulary, token, 0).chosen;
    logits.add(model.logits(0), kVocabulary * sizeof(float));
    samples.add(&token, sizeof token);
    samples.add(&logprob, sizeof logprob);
    tokens = {token};
  }
  return {logits.value, samples.value};
}

// A change to these changes what users have recorded, and belongs in the changelog.
constexpr Stored kStored[] = {
    {GGML_TYPE_F32, 0x26ffc5f1, 0xe2022a0c},
    {GGML_TYPE_F16, 0x97522810, 0x1eac35a1},
    {GGML_TYPE_BF16, 0x5e1eb2b7, 0x01b0fc86},
    {GGML_TYPE_Q8_0, 0xd9d2515e, 0xfb964e95},
    {GGML_TYPE_Q4_0, 0xcf58af00, 0x2765f255},
    {GGML_TYPE_Q4_1, 0x43c0af04, 0x6ad2e7dd},
    {GGML_TYPE_Q5_0, 0xbfde914f, 0x26b24b01},
    {GGML_TYPE_Q5_1, 0xc7fb16cd, 0xc4005f63},
    {GGML_TYPE_MXFP4, 0x403f9d9d, 0x826b319d},
    {GGML_TYPE_Q2_K, 0x38bf69fc, 0x379c2c7a},
    {GGML_TYPE_Q3_K, 0x016dc9f4, 0x0bc6ea6d},
    {GGML_TYPE_Q4_K, 0x6f16108c, 0xe6ce3d20, /*prompt=*/kernels::kBlockPositions + 9},
    {GGML_TYPE_Q5_K, 0x6a61b0c0, 0x1f1c3708},
    {GGML_TYPE_Q6_K, 0xf61cd1a0, 0x82b228c7},
    {GGML_TYPE_IQ1_S, 0xf506b512, 0xc1b4acb5},
    {GGML_TYPE_IQ1_M, 0x5f9e3532, 0xbe6f08f1},
    {GGML_TYPE_IQ2_XXS, 0x600c01fa, 0x9a51f6f6},
    {GGML_TYPE_IQ2_XS, 0xf6000ce9, 0x8501940a},
    {GGML_TYPE_IQ2_S, 0x511665f3, 0x6ca6054c},
    {GGML_TYPE_IQ3_XXS, 0xa0f79b5d, 0xbf3b6b93},
    {GGML_TYPE_IQ3_S, 0x1428b961, 0xff119a9d},
    {GGML_TYPE_IQ4_NL, 0xdee3b4a2, 0x6ead0af7},
    {GGML_TYPE_IQ4_XS, 0x6c6cba4b, 0x3279e722},
};

constexpr Stored kFurtherStored[] = {
    {GGML_TYPE_F16, 0xc955f1ee, 0x79420c16},
    {GGML_TYPE_Q4_K, 0xbdd825a7, 0x598ae457, /*prompt=*/kernels::kSpan + 9},
};

template <class Operations, size_t kCount>
void check_digests(const Stored (&all_stored)[kCount]) {
  std::ostringstream differences;
  for (const Stored& stored : all_stored) {
    const Operations model(stored.type);
    for (const kernels::Backend* backend : kernels::supported()) {
      const auto [logits, samples] = digests(model.graph, backend, stored.prompt);
      if (logits == stored.logits && samples == stored.samples) continue;
      differences << '\n'
                  << backend->name << ' ' << ggml_type_name(stored.type) << std::hex << " 0x"
                  << logits << " 0x" << samples;
    }
  }
  CHECK(differences.str().empty(), differences.str());
}

TEST(every_back_end_gives_the_stored_digests) {
  check_digests<UsualOperations>(kStored);
  check_digests<FurtherOperations>(kFurtherStored);
}

TEST(every_weight_type_with_a_kernel_has_digests) {
  for (int type = 0; type < GGML_TYPE_COUNT; ++type) {
    if (type == GGML_TYPE_I16) continue;  // strips are in no file
    const auto is_for_type = [type](const Stored& stored) { return stored.type == type; };
    const bool has_kernel = kernels::best().product(static_cast<ggml_type>(type));
    CHECK(std::any_of(std::begin(kStored), std::end(kStored), is_for_type) == has_kernel, type);
  }
}

}  // namespace
}  // namespace edge0::test
