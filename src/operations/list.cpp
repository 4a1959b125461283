#include "operations/list.hpp"

#include <array>

#include "problem/builder.hpp"
#include "problem/fail.hpp"
#include "problem/key.hpp"

namespace strop::detail {

// Each is defined in its folder.
extern const Schema conv_schema, conv_transpose_schema, conv_backward_data_schema, conv_backward_weight_schema,
    gemm_schema, merge_schema, pointwise_schema, rms_norm_schema, layer_norm_schema, group_norm_schema, softmax_schema,
    reduce_schema, argmax_schema, pool_schema, resize_schema, gather_schema, scatter_schema, pad_schema, range_schema,
    cumsum_schema, attention_schema, scaled_gemm_schema, grouped_gemm_schema, quantise_schema;

std::span<const Schema* const> schemas() {
  static constexpr std::array all{&conv_schema,
                                  &conv_transpose_schema,
                                  &conv_backward_data_schema,
                                  &conv_backward_weight_schema,
                                  &gemm_schema,
                                  &merge_schema,
                                  &pointwise_schema,
                                  &rms_norm_schema,
                                  &layer_norm_schema,
                                  &group_norm_schema,
                                  &softmax_schema,
                                  &reduce_schema,
                                  &argmax_schema,
                                  &pool_schema,
                                  &resize_schema,
                                  &gather_schema,
                                  &scatter_schema,
                                  &pad_schema,
                                  &range_schema,
                                  &cumsum_schema,
                                  &attention_schema,
                                  &scaled_gemm_schema,
                                  &grouped_gemm_schema,
                                  &quantise_schema};
  return all;
}

const Schema& schema_named(std::string_view operation) {
  const auto found = std::ranges::find(schemas(), operation, &Schema::name);
  if (found == schemas().end()) fail(ErrorCode::unsupported, "there is no operation '{:.100}'", operation);
  return **found;
}

Problem complete(Description& description) {
  const Schema& named = schema_named(description.operation);
  const Schema& schema = named.needs_wider(description) ? schema_named(named.wider) : named;
  ProblemBuilder problem(schema, description);
  schema.build(problem);
  return problem.finish();
}

Tensor output_of(const Front& front) {
  Description description = Description::of(front);
  const Problem problem = complete(description);
  return description.tensor(problem.data().schema->main_output());
}

Problem problem_of_key(std::string_view key) {
  schema_named(key.substr(0, key.find(' ')));  // Another kind of key need not have this form.
  return make_problem(parse_key(key));
}

}  // namespace strop::detail
