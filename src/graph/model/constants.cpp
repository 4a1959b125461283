#include "graph/model/constants.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <set>

#include "dispatch/choice.hpp"
#include "dispatch/dispatcher.hpp"
#include "graph/built_graph.hpp"
#include "problem/fail.hpp"
#include "problem/problem_data.hpp"
#include "runtime/digest.hpp"
#include "strop/names.hpp"
#include "strop/plugin/element.hpp"

namespace strop::detail {
namespace {

using Memory = std::shared_ptr<void>;

void give_back_pages(const StoredArray& array, std::span<const std::byte> mapped) {
  if (!array.is_mapped) return;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(mapped.data()) % static_cast<std::size_t>(getpagesize());
  madvise(const_cast<std::byte*>(mapped.data() - lead), lead + mapped.size(), MADV_DONTNEED);
}

/// One plan's constants. An item is the base of a slot or, after those, a step's own form of its weights.
class Preparation {
 public:
  Preparation(const BuiltGraph& built, const std::map<TensorId, Constant>& constants)
      : built_(built), slots_(built.schedule.slots), steps_(built.schedule.steps), constants_(constants) {
    for (std::size_t step = 0; step < steps_.size(); ++step) list_jobs(step);
  }

  const std::vector<std::string>& signatures() const { return signatures_; }
  /// The items that each run reads.
  const std::set<std::size_t>& kept() const { return kept_; }
  std::vector<Memory>& memory() { return memory_; }

  /// Computes what `memory` lacks of those items. What only leads to them is let go as soon as it has been read, but
  /// for the items that it returns.
  std::set<std::size_t> complete() {
    const std::vector<const Job*> jobs = due_jobs();
    if (jobs.empty()) return {};
    const std::set<std::size_t> spared = worth_sparing(jobs);
    std::map<std::size_t, const Job*> last_uses;
    for (const Job* job : jobs) {
      for (const auto* items : {&job->reads, &job->writes}) {
        for (const std::size_t item : *items) last_uses[item] = job;
      }
    }
    const Memory stream = processor().create_stream();
    for (const Job* job : jobs) {
      run(*job, stream.get());
      processor().synchronize(stream.get());
      for (const std::size_t item : job->reads) {
        if (last_uses[item] == job && !kept_.contains(item) && !spared.contains(item)) memory_[item].reset();
      }
    }
    return spared;
  }

  ConstantStore::Ready finish(const std::shared_ptr<const BuiltGraph>& built) const {
    const auto prepared = std::make_shared<Prepared>(Prepared{std::vector<void*>(memory_.size())});
    Pointers pointers;
    for (const std::size_t item : kept_) {
      prepared->addresses[item] = prepared->owners.emplace_back(memory_[item]).get();
      if (item < slots_.size() && slots_[item].home == Slot::Home::caller) pointers[id_of(item)] = memory_[item].get();
    }
    return {GraphPlan(built, prepared), std::move(pointers)};
  }

 private:
  struct Job {
    enum class Kind { place, pack, compute } kind;
    std::size_t step;
    std::vector<std::size_t> reads, writes;
  };

  const Processor& processor() const { return *built_.device.dispatcher().processor(); }
  TensorId id_of(std::size_t slot) const { return *built_.schedule.graph.nodes()[slot].declared.id; }
  std::size_t packed_item(std::size_t step) const { return slots_.size() + step; }

  std::string seen_as(std::size_t index) const {
    const Slot& slot = slots_[index];
    return fmt::format("{} {} {} {}", signatures_[slot.base], slot.offset, slot.tensor.shape, slot.tensor.strides);
  }

  std::string packing_of(const GraphStep& step) const {
    const std::string_view form = step.plan->choice().kernel->prepared_form();
    if (form.empty()) return step.problem.key() + step.plan->candidate().name();
    return fmt::format("{} {} {}", step.problem.operation(), step.plan->candidate().family, form);
  }

  void list_jobs(std::size_t index) {
    const GraphStep& step = steps_[index];
    const std::vector<std::size_t>& operands = built_.schedule.operands[index];
    Job own{Job::Kind::compute, index, {}, {}};
    std::string recipe = step.once ? step.problem.key() + step.plan->candidate().name() : "";
    for (const Scalar& scalar : step.problem.scalars()) recipe += step.once ? fmt::format(" {}", scalar.value) : "";
    for (std::size_t at = 0; at < operands.size(); ++at) {
      const std::size_t base = slots_[operands[at]].base;
      if (!slots_[base].tensor.constant || step.problem.operands()[at].output) continue;
      if (slots_[base].home == Slot::Home::caller && signatures_[base].empty()) {
        const Constant& constant = constants_.at(id_of(base));
        signatures_[base] = digest(fmt::format("{} {}", name_of(constant.dtype), constant.identity));
        jobs_.push_back({Job::Kind::place, index, {}, {base}});
      }
      if (is_prepared(step, at)) {
        signatures_[packed_item(index)] = digest(seen_as(operands[at]) + packing_of(step));
        jobs_.push_back({Job::Kind::pack, index, {base}, {packed_item(index)}});
      }
      own.reads.push_back(is_prepared(step, at) ? packed_item(index) : base);
      if (step.once) recipe += seen_as(operands[at]);
    }
    if (!step.once) return kept_.insert(own.reads.begin(), own.reads.end());
    for (std::size_t at = 0; at < operands.size(); ++at) {
      if (!step.problem.operands()[at].output) continue;
      const std::size_t base = own.writes.emplace_back(slots_[operands[at]].base);
      signatures_[base] = digest(fmt::format("{} {} {} {}", recipe, at, seen_as(operands[at]), bytes_of(base)));
    }
    jobs_.push_back(std::move(own));
  }

  /// An item can have several writers, as a concatenation does, and some of them can follow its readers.
  std::vector<const Job*> due_jobs() const {
    std::set<std::size_t> wanted = kept_;
    const auto is_due = [&](const Job& job) {
      return std::ranges::any_of(job.writes, [&](std::size_t item) { return !memory_[item] && wanted.contains(item); });
    };
    for (std::size_t before = 0; std::exchange(before, wanted.size()) != wanted.size();) {
      for (std::size_t index = jobs_.size(); index-- > 0;) {
        if (!is_due(jobs_[index])) continue;
        for (const auto* items : {&jobs_[index].reads, &jobs_[index].writes})
          wanted.insert(items->begin(), items->end());
      }
    }
    std::vector<const Job*> due;
    for (const Job& job : jobs_) {
      if (is_due(job)) due.push_back(&job);
    }
    return due;
  }

  /// Where the jobs read only a small part of the weights, such as a table of positions, the next size will too.
  std::set<std::size_t> worth_sparing(std::span<const Job* const> jobs) const {
    constexpr std::size_t largest_share = 16;
    std::set<std::size_t> sources;
    for (const Job* job : jobs) {
      std::ranges::copy_if(job->reads, std::inserter(sources, sources.end()), [&](std::size_t item) {
        return item < slots_.size() && slots_[item].home == Slot::Home::caller && !kept_.contains(item);
      });
    }
    const auto total = [&](const std::set<std::size_t>& items) {
      return std::transform_reduce(items.begin(), items.end(), std::size_t{0}, std::plus(),
                                   [&](std::size_t item) { return bytes_of(item); });
    };
    return total(sources) * largest_share <= total(kept_) ? sources : std::set<std::size_t>();
  }

  std::size_t bytes_of(std::size_t item) const {
    return item < slots_.size() ? footprint(slots_[item].tensor).bytes()
                                : steps_[item - slots_.size()].plan->prepared_bytes();
  }

  Memory allocated(std::size_t bytes) const {
    const auto buffer = std::make_shared<Buffer>(built_.device.allocate(std::max<std::size_t>(bytes, 1)));
    return {buffer, buffer->data()};
  }

  Memory placed(const Constant& constant, std::size_t bytes, Stream stream) const {
    const StoredArray& array = constant.array;
    if (built_.device.id() == "cpu" && array.dtype == constant.dtype && bytes != 0 &&
        alignment_of(array.bytes.data()) == full_alignment)
      return {const_cast<std::byte*>(array.bytes.data()),
              [array](void* /*bytes*/) { give_back_pages(array, array.bytes); }};
    Memory memory = allocated(bytes);
    auto* next = static_cast<std::byte*>(memory.get());
    read_as(array, constant.dtype, [&](std::span<const std::byte> piece) {
      processor().copy(std::exchange(next, next + piece.size()), piece.data(), piece.size(), stream);
      processor().synchronize(stream);
    });
    return memory;
  }

  void run(const Job& job, Stream stream) {
    const std::size_t first = job.writes.front();
    if (job.kind == Job::Kind::place) {
      memory_[first] = placed(constants_.at(id_of(first)), bytes_of(first), stream);
      return;
    }
    for (const std::size_t item : job.writes) {
      if (!memory_[item]) memory_[item] = allocated(bytes_of(item));
    }
    const GraphStep& step = steps_[job.step];
    void* const packed = memory_[packed_item(job.step)].get();
    std::array<void*, max_operands> addresses{};
    for (std::size_t at = 0; const std::size_t index : built_.schedule.operands[job.step]) {
      const bool packs = job.kind == Job::Kind::pack;
      if (is_prepared(step, at) == packs) {
        addresses.at(at) = static_cast<std::byte*>(memory_[slots_[index].base].get()) + slots_[index].offset;
        if (packs) return step.plan->prepare(addresses.at(at), packed, stream);
      }
      ++at;
    }
    const Buffer scratch = built_.device.allocate(step.plan->workspace_bytes());
    run_step(step, addresses, packed, scratch.data(), stream);
    processor().synchronize(stream);
  }

  const BuiltGraph& built_;
  std::span<const Slot> slots_;
  std::span<const GraphStep> steps_;
  const std::map<TensorId, Constant>& constants_;
  std::vector<std::string> signatures_ = std::vector<std::string>(slots_.size() + steps_.size());
  std::vector<Memory> memory_ = std::vector<Memory>(signatures_.size());
  std::vector<Job> jobs_;
  std::set<std::size_t> kept_;
};

}  // namespace

void read_as(const StoredArray& array, DType dtype, const std::function<void(std::span<const std::byte>)>& take) {
  constexpr std::size_t most = std::size_t{4} << 20U;
  const auto largest = static_cast<float>(info_of(dtype).largest);
  std::vector<std::byte> narrow;
  for (std::size_t done = 0; done < array.bytes.size(); done += most) {
    const std::span<const std::byte> piece = array.bytes.subspan(done, std::min(most, array.bytes.size() - done));
    narrow.resize(array.dtype == dtype ? 0 : piece.size() / 2);
    for (std::int64_t index = 0; index < std::ssize(narrow) / 2; ++index) {
      float value = 0;
      std::memcpy(&value, &piece[index * sizeof value], sizeof value);
      plugin::store_element(dtype, narrow.data(), index,
                            std::isinf(value) ? value : std::clamp(value, -largest, largest));
    }
    take(array.dtype == dtype ? piece : narrow);
    give_back_pages(array, piece);
  }
}

ConstantStore::Ready ConstantStore::prepare(const GraphPlan& plan, const std::map<TensorId, Constant>& constants) {
  Preparation preparation(*plan.built(), constants);
  const std::vector<std::string>& signatures = preparation.signatures();
  const std::scoped_lock lock(mutex_);
  std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
  for (std::size_t item = 0; item < signatures.size(); ++item) {
    if (const auto found = shared_.find(signatures[item]); found != shared_.end())
      preparation.memory()[item] = found->second.lock();
  }
  std::vector<Memory> spared;
  for (const std::size_t item : preparation.complete())
    shared_[signatures[item]] = spared.emplace_back(preparation.memory()[item]);
  if (!spared.empty()) spared_ = std::move(spared);
  for (const std::size_t item : preparation.kept()) shared_[signatures[item]] = preparation.memory()[item];
  return preparation.finish(plan.built());
}

}  // namespace strop::detail
