#include "bindings.hpp"
#include "runtime/output_file.hpp"
#include "runtime/text_file.hpp"

namespace strop::python {
namespace {

nb::object exception_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return nb::borrow(PyExc_ValueError);
    case ErrorCode::out_of_memory: return nb::borrow(PyExc_MemoryError);
    case ErrorCode::io_failed: return nb::borrow(PyExc_OSError);
    default:
      return nb::module_::import_("strop._errors").attr(code == ErrorCode::unsupported ? "UnsupportedError" : "Error");
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_Format(exception_for(error.code()).ptr(), "%s", error.what());
  }
}

void write_bytes(const std::filesystem::path& path, const nb::bytes& bytes, const std::filesystem::path& database) {
  const std::string_view view(bytes.c_str(), bytes.size());
  const UnlockedCall call;
  detail::write_file(path, view, std::array{detail::KeptFile{database, "the tuning database"}});
}

}  // namespace
}  // namespace strop::python

NB_MODULE(_core, module) {
  using namespace strop::python;
  nb::set_leak_warnings(false);  // Contexts and launchers live as long as the process.
  nb::register_exception_translator(translate);
  watch_for_shutdown();
  module.def("version", strop::version).def("write_file", write_bytes);
  module.def("read_text_file", [](const std::filesystem::path& path) { return strop::detail::read_text_file(path); });
  bind_problems(module);
  bind_arrays(module);
  bind_tuning(module);
  bind_devices(module);
  bind_launcher(module);
  bind_graphs(module);
  bind_models(module);
  bind_regions(module);
  bind_scripts(module);
}
