#include "backends/cpu/products.h"

#include "backends/cpu/low_ranks.h"
#include "base/devices.h"

namespace edge0::cpu {
namespace {

// A task multiplies up to this many bytes of weights with one input. In shorter ones, threads that
// help each other break up their streams of reads.
constexpr size_t kTaskBytes = 384 << 10;
// Tasks shrink until each thread has about this many, so that all finish together.
constexpr int kTasksPerThread = 2;
// With few inputs, a kernel takes each tile's rows from all over a matrix that is not interleaved.
// From so many threads on, each gets a band of rows as its matrix, or they would all write to the
// same cache lines.
constexpr int kBandsFromThreads = 4;
constexpr int kBandsBelowInputs = 16;

// For the weight types that have no kernel of ours. Each output is one call, so it repeats too.
void multiply_with_ggml(ggml_type type, const kernels::Product& product) {
  const ggml_vec_dot_t dot = ggml_cpu_traits(type).vec_dot;
  const int end = std::min(product.rows, product.end_part * kernels::kPartRows);
  for (int i = 0; i < product.count; ++i) {
    for (int row = product.first_part * kernels::kPartRows; row < end; ++row) {
      dot(product.columns, product.outputs[i] + row, 0, product.weights + row * product.row_bytes,
          0, product.inputs[i], 0, 1);
    }
  }
}

// How a product is cut into tasks: by inputs, then into bands of weight rows, then into parts.
struct Cut {
  const Product* product;
  const kernels::ProductKernel* kernel;
  bool interleaved;
  size_t row_bytes;
  int rows;
  int first_task, inputs, band_rows, parts, band_tasks, row_tasks;

  // `share` is how many weight rows there are for each thread, over all products of the round.
  Cut(const Frame& frame, const Product& whole, int first, int64_t share)
      : product(&whole),
        kernel(frame.kernels.product(whole.shape->product_type())),
        interleaved(frame.weights.is_interleaved(*whole.shape) ||
                    frame.resident_experts.is_interleaved(*whole.shape)),
        row_bytes(whole.shape->row_bytes()),
        rows(whole.shape->extent(1)),
        first_task(first) {
    // A task unpacks its weights once for all its inputs.
    const int even = divide_up(whole.count, divide_up(whole.count, kernels::kMostInputs));
    inputs = std::min(whole.count, round_up(even, kernel ? kernel->input_multiple : 1));

    const bool banded =
        kernel && !interleaved && frame.threads >= kBandsFromThreads && inputs < kBandsBelowInputs;
    band_rows = banded ? std::min<int64_t>(rows, round_up(share, kernel->tile_rows)) : rows;

    const int own_parts = divide_up(share, kernels::kPartRows);
    const int brief_parts = std::min<int>(kTaskBytes / (row_bytes * inputs * kernels::kPartRows),
                                          divide_up(own_parts, kTasksPerThread));
    const int least_parts = kernel && inputs > 1 ? std::min(kernel->batch_parts, own_parts) : 1;
    parts = std::max(least_parts, brief_parts);
    band_tasks = divide_up(band_rows, parts * kernels::kPartRows);
    row_tasks =
        rows / band_rows * band_tasks + divide_up(rows % band_rows, parts * kernels::kPartRows);
  }

  int end_task() const { return first_task + row_tasks * divide_up(product->count, inputs); }

  void run(int task, std::byte* scratch) const {
    const int first_input = (task - first_task) / row_tasks * inputs;
    const int row_task = (task - first_task) % row_tasks;
    const int first_row = row_task / band_tasks * band_rows;
    const int first_part = row_task % band_tasks * parts;
    const int count = std::min(inputs, product->count - first_input);
    const std::byte* input_rows[kernels::kMostInputs];
    float* output_rows[kernels::kMostInputs];
    for (int i = 0; i < count; ++i) {
      input_rows[i] = product->inputs[first_input + i];
      output_rows[i] = product->outputs[first_input + i] + first_row;
    }
    const int columns = product->shape->extent(0);
    const kernels::Product part{product->weights + first_row * row_bytes,
                                interleaved,
                                row_bytes,
                                std::min(band_rows, rows - first_row),
                                columns,
                                input_rows,
                                output_rows,
                                count,
                                first_part,
                                first_part + parts,
                                scratch};
    kernel ? kernel->multiply(part) : multiply_with_ggml(product->shape->type, part);
  }
};

}  // namespace

EncodedRows::EncodedRows(Planner& planner, const std::vector<TensorRef>& consumers, int most_rows)
    : columns_(consumers.front()->extent(0)) {
  for (const TensorRef& tensor : consumers) {
    const kernels::ProductKernel* kernel =
        planner.options.cpu_kernels->product(tensor->product_type());
    if (kernel) planner.need_per_thread(kernel->scratch_bytes(columns_));
    const ggml_type ggml_input = ggml_cpu_traits(tensor->type).vec_dot_type;
    const auto encode = kernel ? kernel->encode : ggml_cpu_traits(ggml_input).from_float;
    const auto bytes_of = [&](int columns) {
      return kernel ? kernel->encoded_bytes(columns) : ggml_row_size(ggml_input, columns);
    };
    size_t index = 0;
    while (index < encodings_.size() && encodings_[index].encode != encode) ++index;
    if (index == encodings_.size()) {
      const size_t stride =
          padded_width(divide_up(bytes_of(columns_), sizeof(float))) * sizeof(float);
      encodings_.push_back(
          {encode, bytes_of(kPieceColumns), planner.scratch.take<std::byte>(most_rows, stride)});
    }
    encoding_of_.push_back(index);
  }
}

void EncodedRows::encode_part(const Frame& frame, const float* values, int row, int first,
                              int end) const {
  for (const Encoding& encoding : encodings_) {
    std::byte* encoded = encoding.place.in(frame.scratch)[row];
    encoding.encode(values + first, encoded + first / kPieceColumns * encoding.piece_bytes,
                    end - first);
  }
}

void EncodedRows::encode(const Frame& frame, Rows<float> values, int count) const {
  frame.for_rows(count, [&](int row) { encode_part(frame, values[row], row, 0, columns_); });
}

void multiply(const Frame& frame, const std::vector<Product>& products, const SideTasks& beside) {
  std::vector<Cut> cuts;
  cuts.reserve(products.size());
  int64_t all_rows = 0;
  for (const Product& product : products) {
    all_rows += product.shape->extent(1) * divide_up(product.count, kernels::kMostInputs);
  }
  const int64_t share = divide_up(all_rows, frame.threads);
  int tasks = 0;
  for (const Product& product : products) {
    if (product.count > 0) tasks = cuts.emplace_back(frame, product, tasks, share).end_task();
  }
  // Side tasks lie evenly among the others, so that each thread begins with its share of both.
  const int spacing = beside.count ? tasks / beside.count + 1 : 1;
  frame.parallel(tasks + beside.count, [&](int index, int thread) {
    const int side_before = std::min(beside.count, divide_up(index, spacing));
    if (index == side_before * spacing && side_before < beside.count)
      return beside.run(side_before, frame.thread_scratch[thread]);
    const int task = index - side_before;
    const auto next = std::partition_point(
        cuts.begin(), cuts.end(), [task](const Cut& cut) { return cut.first_task <= task; });
    std::prev(next)->run(task, frame.thread_scratch[thread]);
  });
}

Node lower(const op::Linear& linear, const Operation& operation, Planner& planner) {
  const Value x = operation.inputs[0];
  std::vector<TensorRef> matrices;
  for (const Projection& projection : linear.projections) matrices.push_back(projection.weight);
  const EncodedRows encoded(planner, matrices, planner.most_rows(x));
  std::vector<LowRanks> low_ranks;
  for (const TensorRef& matrix : matrices)
    low_ranks.emplace_back(planner, matrix, x, planner.most_rows(x));
  return [=, results = operation.results](const Frame& frame) {
    const int rows = frame.rows(x);
    encoded.encode(frame, frame[x], rows);
    std::vector<Product> products;
    std::vector<Update> updates;
    for (size_t i = 0; i < matrices.size(); ++i) {
      products.push_back({matrices[i].get(), frame.weights.data(matrices[i]),
                          encoded.for_consumer(frame, i), frame[results[i]], rows});
      low_ranks[i].list(frame, {frame[x], frame[results[i]], rows}, updates);
    }
    multiply(frame, products, updates);
    for (size_t i = 0; i < matrices.size(); ++i) {
      const TensorRef& bias = linear.projections[i].bias;
      if (!bias) continue;
      frame.for_rows(rows, [&](int row) {
        float* out = frame[results[i]][row];
        frame.kernels.add_scaled(out, frame.weights.floats(bias), 1, out, results[i].width);
      });
    }
  };
}

}  // namespace edge0::cpu
