// Tunes matmul.c if the database does not know it yet, and then uses the winner.
//
//     example_search examples/search/matmul.json
#include <array>
#include <iostream>
#include <strop/strop.hpp>

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("give the path of matmul.json");
  const strop::KernelSpec spec = strop::KernelSpec::load(arguments[1]);
  const strop::Context context({.isolate = true});
  const strop::Plan plan =
      context.device(spec.platform()).plan(spec, {.select = strop::Select::tune, .budget = {.evaluations = 8}});

  const auto n = static_cast<std::size_t>(spec.constants.integer("size"));
  const std::vector<float> a(n * n, 2);
  const std::vector<float> b(n * n, 3);
  std::vector<float> c(n * n);
  const std::array<strop::Binding, 3> arrays{{{"a", a.data()}, {"b", b.data()}, {"c", c.data()}}};
  plan.run(strop::Arguments{.operands = arrays});
  std::cout << plan.candidate().name() << " gives " << c.back() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
