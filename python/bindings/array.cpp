#include "array.hpp"

#include <bit>

namespace strop::python {
namespace {

/// The start of DLPack's `DLPackExchangeAPI`, by which a framework shows an array without running any Python.
struct ExchangeApi {
  std::uint32_t major;
  std::uint32_t minor;
  const ExchangeApi* previous;
  void* allocate;
  void* export_owned;
  void* import_owned;
  int (*view)(void* array, nb::dlpack::dltensor* tensor);
};

/// How the arrays of one type are read: by the exchange API, or else from what a function exports.
struct Reader {
  const ExchangeApi* api = nullptr;
  nb::handle exporter;
  const PyTorch* pytorch = nullptr;
};

const ExchangeApi* usable_api(nb::handle capsule) {
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api != nullptr && api->major != 1) api = api->previous;
  return api != nullptr && api->view != nullptr ? api : nullptr;
}

/// The GIL guards the table. Its references are never given back, so that no type's address is used again.
Reader reader_of(nb::handle type) {
  static auto& readers = *new std::unordered_map<PyObject*, Reader>;
  if (const auto found = readers.find(type.ptr()); found != readers.end()) return found->second;
  const nb::object framework = nb::module_::import_("strop._frameworks").attr("framework_of")(type);
  const nb::object capsule = framework.attr("exchange_api");
  const nb::object torch = framework.attr("torch");
  const Reader reader{usable_api(capsule), nb::object(framework.attr("export")).release(),
                      torch.is_none() ? nullptr : new PyTorch(torch)};
  return readers[type.inc_ref().ptr()] = reader;
}

DType dtype_from(nb::dlpack::dtype type) {
  constexpr std::uint8_t dlpack_e4m3 = 10;
  constexpr std::uint8_t dlpack_e5m2 = 12;
  if (type.lanes == 1 && (type.code == dlpack_e4m3 || type.code == dlpack_e5m2))
    return type.code == dlpack_e4m3 ? DType::e4m3 : DType::e5m2;
  constexpr auto kinds = std::to_array<std::string_view>({"i", "u", "f", "handle", "bf", "complex", "bool"});
  const std::string name = std::string(type.code < kinds.size() ? kinds[type.code] : "f") + std::to_string(type.bits);
  if (const std::optional<DType> dtype = parse_dtype(name == "bool8" ? "bool" : name); dtype && type.lanes == 1)
    return *dtype;
  throw nb::type_error(("has the type " + name + ", which no operation takes").c_str());
}

}  // namespace

template <class Imported>
bool ArrayView::import_as(nb::handle exported) {
  Imported array;
  if (!nb::try_cast(exported, array, false)) return false;
  owner_ = nb::ndarray<nb::ro>(array);
  tensor_.data = const_cast<void*>(owner_.data());
  tensor_.device = {owner_.device_type(), owner_.device_id()};
  tensor_.ndim = static_cast<std::int32_t>(owner_.ndim());
  tensor_.dtype = owner_.dtype();
  tensor_.shape = const_cast<std::int64_t*>(owner_.shape_ptr());
  tensor_.strides = const_cast<std::int64_t*>(owner_.stride_ptr());
  return true;
}

ArrayView::ArrayView(nb::handle array, Access access) {
  const Reader reader = reader_of(array.type());
  pytorch_ = reader.pytorch;
  if (reader.api != nullptr) {
    if (reader.api->view(array.ptr(), &tensor_) != 0) throw nb::python_error();
    return;
  }
  if (access == Access::write && import_as<nb::ndarray<>>(reader.exporter(array))) return;
  if (!import_as<nb::ndarray<nb::ro>>(reader.exporter(array))) {
    throw nb::type_error("has a type, byte order or strides that DLPack cannot describe");
  }
  if (access == Access::write) throw nb::value_error("is read-only");
}

Tensor ArrayView::tensor() const {
  const auto dims = [this](const std::int64_t* first) {
    return first != nullptr ? Dims(first, first + tensor_.ndim) : Dims();
  };
  return {dtype_from(tensor_.dtype), dims(tensor_.shape), dims(tensor_.strides), alignment_of(data())};
}

std::string ArrayView::device() const {
  switch (tensor_.device.device_type) {
    case nb::device::cpu::value:
    case nb::device::rocm_host::value:
    case nb::device::cuda_host::value: return "cpu";
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return "cuda:" + std::to_string(tensor_.device.device_id);
    case nb::device::rocm::value: return "hip:" + std::to_string(tensor_.device.device_id);
    default: throw nb::value_error("is on a device that is neither the CPU nor a GPU of NVIDIA's or AMD's");
  }
}

void ArrayView::sign(std::vector<std::int64_t>& signature) const {
  signature.push_back(std::bit_cast<std::int64_t>(tensor_.device));
  signature.push_back(std::bit_cast<std::int32_t>(tensor_.dtype));
  signature.push_back(alignment_of(data()));
  for (const std::int64_t* dims : {tensor_.shape, tensor_.strides}) {
    const std::int32_t count = dims != nullptr ? tensor_.ndim : 0;
    signature.push_back(count);
    for (const std::int64_t value : std::span(dims, count)) signature.push_back(value);
  }
}

void bind_arrays(nb::module_& module) {
  nb::class_<ArrayView>(module, "ArrayView")
      .def(
          "__init__",
          [](ArrayView* self, nb::handle array, bool written) {
            new (self) ArrayView(array, written ? ArrayView::Access::write : ArrayView::Access::read);
          },
          "array"_a, "written"_a = false, nb::keep_alive<1, 2>(), nb::call_guard<CallInFlight>())
      .def_prop_ro("address", [](const ArrayView& self) { return reinterpret_cast<std::uintptr_t>(self.data()); })
      .def_prop_ro("is_aligned", &ArrayView::is_aligned)
      .def_prop_ro("tensor", &ArrayView::tensor)
      .def_prop_ro("device", &ArrayView::device);
}

}  // namespace strop::python
