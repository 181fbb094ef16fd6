// Lowers a graph to GGML's own operations, for steps of one shape. Tokens and positions are data.
//
// A GPU decodes as fast as it can start kernels, so the operations come in the orders that GGML's
// backends fuse. Each file names those that it relies on.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "backends/ggml/layout.h"
#include "backends/ggml/streamed_experts.h"

namespace edge0::ggml {

// The positions of its replica that a segment's attention reads.
int span_of(const Layout& layout, const Segment& segment, int window = 0);

// Consecutive segments, which an operation computes together.
struct Part {
  const Segment* first;
  int segments;

  int first_row() const { return first->first_row; }
  int rows() const { return segments * first->rows; }  // several have one row each
};

struct Program {
  struct Input {
    size_t offset;  // in the workspace
    std::function<void(const SeatedStep&, void*)> fill;
  };
  // Routed experts that are in slots need the host, so they end a stage.
  struct Stage {
    ggml_cgraph* graph;
    std::optional<StreamedLayer> then;
  };

  std::vector<Input> inputs;  // the tokens come first
  size_t input_bytes = 0;
  std::vector<Stage> stages;
  ggml_tensor* logits = nullptr;  // null if the step has no outputs
};

class Lowering : public Builder {
 public:
  // A tensor that stands for `unit` times its values.
  struct Scaled {
    Scaled(ggml_tensor* tensor = nullptr, float unit = 1) : tensor(tensor), unit(unit) {}
    ggml_tensor* tensor;
    float unit;
  };

  // With `guesses`, the program ends by putting the likeliest next tokens in place of its tokens.
  Lowering(const Layout& layout, const SeatedStep& step, bool guesses, std::byte* metadata,
           size_t size);

  const Layout& layout;
  const SeatedStep& step;
  Program program;
  // What it took: bytes by operation, and the most tensors that one more segment would add.
  std::vector<size_t> region_bytes;
  size_t tensors_per_segment = 0;

  // The rest is for `lower`.
  Scaled scaled(Value value);
  ggml_tensor* in_units(Value value, float unit);
  ggml_tensor* operator[](Value value) { return in_units(value, 1); }
  ggml_tensor* weight(const TensorRef& tensor) { return layout.dense.tensor(*this, tensor); }
  ggml_tensor* normalize(Scaled x, const TensorRef& weight, float epsilon);
  // Views each row as `count` heads, which start at column `first` and lie `stride` apart.
  ggml_tensor* heads(ggml_tensor* x, int size, int count, int first = 0, int stride = 0);
  // A part's share of a tensor whose last axis, `axis`, is the step's tokens.
  ggml_tensor* rows_of(const Part& part, ggml_tensor* x, int axis);

  // Inputs, which every operation may ask for.
  ggml_tensor* tokens();
  ggml_tensor* positions();
  ggml_tensor* token_types();
  ggml_tensor* output_rows();
  // For each output, the weight of each token.
  ggml_tensor* pooling(bool mean);
  // For each token, the next output, or else the last.
  ggml_tensor* nearest_outputs();
  // For the step's adapters, over the rows of a value.
  std::vector<AdapterMask> adapter_masks(Value value);
  ggml_tensor* zero();
  // Floats that `fill` gives for the step, one set for each operation.
  ggml_tensor* floats(const Operation& owner, int64_t columns, int64_t rows,
                      std::function<void(const Step&, float*)> fill);
  // For each token, Attention::periods_log.
  ggml_tensor* periods_logs(const op::Attention& attention);
  ggml_tensor* cache_rows(int window);
  ggml_tensor* mask(const Part& part, int window);

  // The present operation's state.

  Address unit(int replica, int index) const { return layout.unit(operation_, replica, index); }

  std::vector<Part> each_segment() const;
  // Single tokens in neighbouring replicas make one part.
  std::vector<Part> batches() const;
  // Joins the rows that `compute` gives for each part. Parts share their scratch memory.
  ggml_tensor* by_part(const std::vector<Part>& parts, int width,
                       const std::function<ggml_tensor*(const Part&)>& compute);
  void end_stage(std::optional<StreamedLayer> then);

 private:
  // What an input holds, then for which segment and window.
  enum class Content {
    kTokens,
    kPositions,
    kTokenTypes,
    kOutputRows,
    kPooling,
    kNearestOutputs,
    kAdapter,
    kZero,
    kFloats,
    kPeriods,
    kCacheRows,
    kMask
  };
  using InputKey = std::tuple<Content, int, int>;

  template <class T, class Fill>
  ggml_tensor* input(InputKey key, ggml_type type, int64_t columns, int64_t rows, Fill fill);
  void add(const Operation& operation, bool guesses);
  void guess(ggml_tensor* logits);

  int operation_ = 0;
  std::vector<Scaled> values_;
  std::vector<size_t> stage_of_;  // by value
  std::map<InputKey, size_t> input_offsets_;
};

// One result for each of the operation's.
using Results = std::vector<Lowering::Scaled>;

Results lower(const op::Embed&, const Operation&, Lowering&);
Results lower(const op::Norm&, const Operation&, Lowering&);
Results lower(const op::Add&, const Operation&, Lowering&);
Results lower(const op::Scale&, const Operation&, Lowering&);
Results lower(const op::SigmoidGate&, const Operation&, Lowering&);
Results lower(const op::KeepOutputs&, const Operation&, Lowering&);
Results lower(const op::Places&, const Operation&, Lowering&);
Results lower(const op::Given&, const Operation&, Lowering&);
Results lower(const op::LayerNorm&, const Operation&, Lowering&);
Results lower(const op::Activate&, const Operation&, Lowering&);
Results lower(const op::Join&, const Operation&, Lowering&);
Results lower(const op::Pool&, const Operation&, Lowering&);
Results lower(const op::WholeAttention&, const Operation&, Lowering&);
Results lower(const op::Linear&, const Operation&, Lowering&);
Results lower(const op::Rotation&, const Operation&, Lowering&);
Results lower(const op::Attention&, const Operation&, Lowering&);
Results lower(const op::Mlp&, const Operation&, Lowering&);
Results lower(const op::Experts&, const Operation&, Lowering&);
Results lower(const op::DeltaRule&, const Operation&, Lowering&);
Results lower(const op::StateSpace&, const Operation&, Lowering&);
Results lower(const op::Convolution&, const Operation&, Lowering&);
Results lower(const op::HeadLinear&, const Operation&, Lowering&);
Results lower(const op::LookUp&, const Operation&, Lowering&);
Results lower(const op::Gate&, const Operation&, Lowering&);
Results lower(const op::Columns&, const Operation&, Lowering&);

}  // namespace edge0::ggml
