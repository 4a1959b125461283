#include "gpu/runtime/comparer.hpp"

#include "gpu/device/compare.hpp"

namespace strop::gpu {

const Comparer::Loaded& Comparer::loaded_on(int ordinal) {
  if (const auto found = loaded_.find(ordinal); found != loaded_.end()) return found->second;
  const Target target = platform_.describe_device(ordinal);
  const auto module =
      runtime_->modules.load(ordinal, runtime_->compiler.compile(target, "#include \"gpu/device/compare.cuh\"\n"));
  Loaded loaded{Launcher(module, target, "compare", {.blocks = std::int64_t{8} * target.units}),
                {platform_.allocate(sizeof(std::int64_t)), [this](void* memory) { platform_.release(memory); }}};
  return loaded_.emplace(ordinal, std::move(loaded)).first->second;
}

std::int64_t Comparer::operator()(int ordinal, const strop_comparison& comparison, Stream stream) {
  const std::scoped_lock lock(mutex_);
  const auto& [launch, verdict] = loaded_on(ordinal);
  platform_.fill(verdict.get(), 0xff, sizeof(std::int64_t), stream);
  launch(CompareParams{comparison.actual,
                       comparison.expected,
                       comparison.magnitude,
                       comparison.count,
                       parse_dtype(comparison.dtype).value(),
                       {comparison.per_magnitude, comparison.absolute},
                       static_cast<u64*>(verdict.get())},
         stream);
  std::int64_t first = 0;
  platform_.copy(&first, verdict.get(), sizeof first, stream);
  platform_.synchronize(stream);
  return first;
}

}  // namespace strop::gpu
