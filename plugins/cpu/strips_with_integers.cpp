// Each step has a line of floats and one of integers. It fills the one that it computes, and the other is made from
// that when a later step asks for it.
#include "common/arithmetic.hpp"
#include "cpu/program.hpp"
#include "cpu/strips.hpp"
#include "strop/plugin/integers.hpp"

namespace strop::cpu {
namespace {

class MixedLines {
 public:
  static constexpr std::int64_t most = 128;

  MixedLines(const plugin::Program& program, const Strip& strip) : program_(program), strip_(strip) {}

  void compute(int place, bool whole, const LeafTensors<4>& operands) {
    using plugin::Op;
    const plugin::Step& step = program_.steps[place];
    float* const own = reals_[place].data();
    if (step.op == Op::constant) {
      reals_[place].fill(std::bit_cast<float>(step.value));
    } else if (whole) {
      arity(step.op) == 0 ? gather(*operands[step.value], wholes_[place].data())
                          : compute_integers(step, wholes_[place].data());
    } else if (arity(step.op) == 0) {
      std::fill(own + strip_.count, own + most, 0.0F);
      strip_.gather(*operands[step.value], own);
    } else {
      const auto block = [&](int which, int least) {
        return Block{reals(arity(step.op) >= least ? which : step.a), 0};
      };
      strip_.simd.apply(step.op, {block(step.a, 1), block(step.b, 2), block(step.c, 3)}, {own, 0}, 1,
                        ceil_div(strip_.count, strip_.simd.lanes));
    }
    (whole && step.op != Op::constant ? has_wholes_ : has_reals_) |= plugin::only(place);
  }

  void store(const plugin::Operand& out) {
    const int last = program_.size - 1;
    if (is_real(out.dtype)) return strip_.scatter(reals(last), out);
    std::array<long long, most> results;
    compute_integers({.op = plugin::Op::to_integer, .a = static_cast<unsigned char>(last), .type = out.dtype},
                     results.data());
    for_each_element(out, [&](auto& element, std::int64_t at) {
      element = static_cast<std::remove_reference_t<decltype(element)>>(results[at]);
    });
  }

 private:
  float* reals(int place) {
    if (!plugin::has(has_reals_, place)) {
      reals_[place].fill(0);
      std::copy_n(wholes_[place].data(), strip_.count, reals_[place].data());
    }
    has_reals_ |= plugin::only(place);
    return reals_[place].data();
  }

  const long long* wholes(int place) {
    if (!plugin::has(has_wholes_, place))
      std::ranges::transform(std::span(reals_[place]).first(strip_.count), wholes_[place].begin(),
                             plugin::truncated<float>);
    has_wholes_ |= plugin::only(place);
    return wholes_[place].data();
  }

  template <class Visit>
  void for_each_element(const plugin::Operand& tensor, Visit visit) const {
    plugin::with_integer_type(tensor.dtype, [&](auto zero) {
      strip_.walk(tensor, [&](const Strip::Lines& lines) {
        auto* const first = static_cast<decltype(zero)*>(tensor.address(strip_.arguments)) + lines.offset;
        for (std::int64_t line = 0; line < lines.count; ++line) {
          for (std::int64_t at = 0; at < lines.length; ++at)
            visit(first[line * lines.pitch + at * lines.step], lines.position + line * lines.length + at);
        }
      });
    });
  }

  void gather(const plugin::Operand& from, long long* to) const {
    const bool boolean = from.dtype == DType::boolean;
    for_each_element(from, [=](long long element, std::int64_t at) { to[at] = boolean && element != 0 ? 1 : element; });
  }

  void compute_integers(const plugin::Step& step, long long* to) {
    const long long* const a = wholes(step.a);
    const long long* const b = arity(step.op) > 1 ? wholes(step.b) : a;
    const long long* const c = arity(step.op) > 2 ? wholes(step.c) : a;
    const float* const real = plugin::has(has_reals_, step.a) ? reals_[step.a].data() : nullptr;
    for (std::int64_t at = 0; at < strip_.count; ++at)
      to[at] = plugin::integer_step(step, real != nullptr ? real[at] != 0 : a[at] != 0, a[at], b[at], c[at]);
  }

  const plugin::Program& program_;
  const Strip& strip_;
  plugin::StepSet has_reals_ = 0;
  plugin::StepSet has_wholes_ = 0;
  alignas(64) std::array<std::array<float, most>, plugin::Program::most_given> reals_;
  std::array<std::array<long long, most>, plugin::Program::most_given> wholes_;
};

}  // namespace

void Strip::run_with_integers(const plugin::Program& program, const LeafTensors<4>& operands,
                              const plugin::Operand& out) const {
  const plugin::StepSet integers = integer_steps(program);
  for (std::int64_t done = 0; done < count; done += MixedLines::most) {
    const Strip part{simd, arguments, first + done, std::min(MixedLines::most, count - done)};
    MixedLines lines(program, part);
    for (int place = 0; place < program.size; ++place) lines.compute(place, plugin::has(integers, place), operands);
    lines.store(out);
  }
}

}  // namespace strop::cpu
