#include "runtime/family.hpp"

#include <algorithm>
#include <sstream>

#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "runtime/fork.hpp"
#include "strop/names.hpp"
#include "strop/plugin/abi.hpp"

namespace strop::detail {
namespace {

using plugin::call;

std::vector<std::string> split(const char* joined) {
  std::vector<std::string> words;
  std::istringstream text(joined);
  for (std::string word; std::getline(text, word, ',');) words.push_back(word);
  return words;
}

/// Calls a function that answers through a sink.
template <class Function, class... Parameters>
std::vector<std::string> collect(Function function, Parameters... parameters) {
  std::vector<std::string> items;
  const strop_sink sink{sizeof(strop_sink), &items, [](void* self, const void* data, std::size_t bytes) {
                          static_cast<decltype(items)*>(self)->emplace_back(static_cast<const char*>(data), bytes);
                        }};
  call(function, parameters..., &sink);
  return items;
}

std::string only(std::vector<std::string> items) { return items.empty() ? "" : std::move(items.front()); }

}  // namespace

Task::Task(std::shared_ptr<const Processor> processor, Problem problem)
    : processor_(std::move(processor)), problem_(std::move(problem)) {
  for (const auto& [name, tensor, output] : problem_.operands()) {
    tensors_.push_back({sizeof(strop_tensor), name.c_str(), name_of(tensor.dtype).data(), tensor.shape.size(),
                        tensor.shape.data(), tensor.strides.data(), tensor.alignment,
                        (output ? STROP_TENSOR_OUTPUT : 0U) | (tensor.constant ? STROP_TENSOR_CONSTANT : 0U)});
  }
  for (const auto& [name, values, text] : problem_.attributes()) {
    attributes_.push_back({sizeof(strop_attribute), name.c_str(), values.size(), values.data(), text.c_str()});
  }
  for (const strop_tensor& tensor : tensors_) tensor_list_.push_back(&tensor);
  for (const strop_attribute& attribute : attributes_) attribute_list_.push_back(&attribute);
  // These views are of string literals, so they end in a null.
  for (const Scalar& scalar : problem_.scalars()) scalar_names_.push_back(scalar.name.data());
  raw_ = {sizeof(strop_problem),  problem_.operation().data(), tensor_list_.size(),  tensor_list_.data(),
          attribute_list_.size(), attribute_list_.data(),      scalar_names_.size(), scalar_names_.data()};
}

Kernel::Kernel(std::shared_ptr<const Plugin> plugin, const Task& task, const strop_kernel* table, Engine engine)
    : plugin_(std::move(plugin)),
      processor_(task.processor()),
      table_(table),
      may_lock_(engine == Engine::vendor),
      empty_(std::ranges::none_of(task.problem().operands(), [](const Operand& operand) {
        return operand.output && element_count(operand.tensor) != 0;
      })) {}

Kernel::~Kernel() {
  const ForkDelay delay;
  processor_->clean_up([this] { table_->destroy(table_->self); });
}

void Kernel::prepare(const strop_arguments& arguments) const {
  if (prepared_bytes() != 0) enqueue(table_->prepare, arguments);
}

void Kernel::run(const strop_arguments& arguments) const {
  if (!empty_) enqueue(table_->run, arguments);
}

void Kernel::enqueue(decltype(strop_kernel::run) work, const strop_arguments& arguments) const {
  std::optional<ForkDelay> delay;
  if (may_lock_) delay.emplace();
  const Processor::Scope scope(*processor_);
  call(work, table_->self, &arguments);
}

Family::Family(std::shared_ptr<const Plugin> plugin, const strop_family* table)
    : plugin_(std::move(plugin)),
      table_(table),
      info_{.name = table->name,
            .summary = table->summary,
            .plugin = plugin_->table().name,
            .platform = table->platform,
            .engine = (table->flags & STROP_FAMILY_VENDOR) != 0 ? Engine::vendor : Engine::native,
            .priority = table->priority,
            .operations = split(table->operations),
            .architectures = split(table->architectures)} {
  if (table->size > offsetof(strop_family, understands) && table->understands != nullptr)
    understands_ = split(table->understands);
}

std::string Family::undeclared(const Problem& problem) const {
  const Schema& schema = *problem.data().schema;
  if (schema.operands.empty()) return {};  // A user's kernel has whatever operands it likes.
  const auto allowed = [&](bool basic, std::string_view word) {
    return basic || std::ranges::count(understands_, word) != 0;
  };
  for (const auto& [name, tensor, output] : problem.operands()) {
    const OperandSchema* known = schema.operand(name);
    if (!allowed(known != nullptr && !known->extension, name)) return "the operand " + name;
    if (!allowed(is_compute_type(tensor.dtype) || (known != nullptr && known->any_type), name_of(tensor.dtype)))
      return fmt::format("the type {} of {}", name_of(tensor.dtype), name);
  }
  for (const Attribute& attribute : problem.attributes()) {
    const AttributeSchema* known = schema.attribute(attribute.name);
    if (!allowed(known != nullptr && !known->extension, attribute.name)) return "the attribute " + attribute.name;
  }
  return {};
}

std::string Family::version() const {
  const ForkDelay delay;
  return only(collect(table_->version, table_->self));
}

std::string Family::refusal(const Task& task) const {
  const std::string& architecture = task.processor()->target().architecture;
  if (!info_.architectures.empty() && std::ranges::count(info_.architectures, architecture) == 0) {
    return fmt::format("needs {}, got {}", fmt::join(info_.architectures, " or "), architecture);
  }
  if (const std::string part = undeclared(task.problem()); !part.empty()) return "has not declared " + part;
  const ForkDelay delay;
  const Processor::Scope scope(*task.processor());
  try {
    call(table_->supports, table_->self, task.processor()->raw_target(), task.raw());
    return {};
  } catch (const Error& error) {
    return *error.what() != '\0' ? error.what() : "gives no reason";
  }
}

std::vector<Config> Family::space(const Task& task) const { return listed(table_->space, task); }

std::vector<Config> Family::untuned_space(const Task& task) const {
  const bool has_one = table_->size > offsetof(strop_family, untuned_space) && table_->untuned_space != nullptr;
  return listed(has_one ? table_->untuned_space : table_->space, task);
}

std::vector<Config> Family::listed(decltype(strop_family::space) list, const Task& task) const {
  const ForkDelay delay;
  const Processor::Scope scope(*task.processor());
  std::vector<Config> configs;
  for (const std::string& text : collect(list, table_->self, task.processor()->raw_target(), task.raw())) {
    configs.push_back(Config::parse(text));
  }
  return configs;
}

std::vector<Candidate> Family::candidates(const Task& task, std::vector<Config> configs) const {
  const ForkDelay delay;
  const Processor::Scope scope(*task.processor());
  std::vector<Candidate> all;
  all.reserve(configs.size());
  for (Config& config : configs) {
    strop_estimate estimate{sizeof(strop_estimate), -1, 0, 0};
    call(table_->estimate, table_->self, task.processor()->raw_target(), task.raw(), config.to_string().c_str(),
         &estimate);
    all.push_back({info_.name, std::move(config), info_.engine, info_.priority, plugin::from_abi(estimate)});
  }
  return all;
}

std::string Family::binary_key(const Task& task, const Config& config) const {
  if (table_->size <= offsetof(strop_family, binary_key) || table_->binary_key == nullptr) return {};
  const ForkDelay delay;
  const Processor::Scope scope(*task.processor());
  return only(collect(table_->binary_key, table_->self, task.processor()->raw_target(), task.raw(),
                      config.to_string().c_str()));
}

std::string Family::compile(const Task& task, const Config& config) const {
  const ForkDelay delay;
  const Processor::Scope scope(*task.processor());
  return only(
      collect(table_->compile, table_->self, task.processor()->raw_target(), task.raw(), config.to_string().c_str()));
}

std::shared_ptr<const Kernel> Family::build(const Task& task, const Config& config) const {
  task.processor()->require_device();
  return load(task, config, compile(task, config));
}

std::shared_ptr<const Kernel> Family::load(const Task& task, const Config& config, std::string_view binary) const {
  const ForkDelay delay;
  const Processor::Scope scope(*task.processor());
  const strop_kernel* kernel = nullptr;
  call(table_->load, table_->self, task.processor()->raw_target(), task.raw(), config.to_string().c_str(),
       static_cast<const void*>(binary.data()), binary.size(), &kernel);
  return std::make_shared<Kernel>(plugin_, task, kernel, info_.engine);
}

std::optional<Contender> specialised_form(const Contender& general) {
  if (!general.candidate.estimate.specialisable) return std::nullopt;
  Contender baked = general;
  baked.candidate.config = specialised(general.candidate.config);
  baked.candidate.estimate.specialisable = false;
  baked.candidate.estimate.tuned_only = true;
  return baked;
}

}  // namespace strop::detail
