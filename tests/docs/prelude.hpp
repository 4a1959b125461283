// What the docs' C++ samples use without declaring it.
#pragma once

#include <strop/plugin.hpp>
#include <strop/strop.hpp>

extern strop::Context context;
extern strop::Device device, gpu;
extern strop::Conv conv;
extern strop::Stream stream;
extern void *a, *b, *c, *x, *w, *y, *bias, *workspace;
extern void *x_data, *w_data, *b_data, *y_data;

strop::Measurement measure(const strop::Config& config);

namespace strop::plugin {

struct MyFamily : Family {
  Description description() const override;
  std::string version() const override;
  std::string refusal(const Target&, const Problem&) const override;
  std::vector<Config> space(const Target&, const Problem&) const override;
  Estimate estimate(const Target&, const Problem&, const Config&) const override;
  std::unique_ptr<Kernel> load(const Target&, const Problem&, const Config&, std::string_view) const override;
};

}  // namespace strop::plugin

using strop::plugin::MyFamily;
