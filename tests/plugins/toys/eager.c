/* GEMM families that say yes to every problem that reaches them, and differ only in what they declare. */
#include "strop/plugin.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
static strop_status version(void* self, const strop_sink* sink, strop_error* error) {
  sink->write(sink->self, "1", 1);
  return STROP_OK;
}

static strop_status supports(void* self, const strop_target* target, const strop_problem* problem, strop_error* error) {
  return STROP_OK;
}

static strop_status space(void* self, const strop_target* target, const strop_problem* problem, const strop_sink* sink,
                          strop_error* error) {
  sink->write(sink->self, "gear=1", 6);
  return STROP_OK;
}

static strop_status estimate(void* self, const strop_target* target, const strop_problem* problem, const char* config,
                             strop_estimate* result, strop_error* error) {
  result->us = 1e9;
  return STROP_OK;
}

static strop_status compile(void* self, const strop_target* target, const strop_problem* problem, const char* config,
                            const strop_sink* sink, strop_error* error) {
  return STROP_OK;
}

static strop_status load(void* self, const strop_target* target, const strop_problem* problem, const char* config,
                         const void* binary, size_t bytes, const strop_kernel** kernel, strop_error* error) {
  return STROP_UNSUPPORTED;
}

static void close_nothing(void* self) {}

#define FAMILY(size, name, understands)                                                                            \
  {                                                                                                                \
    size, NULL, name, "", "cpu", "gemm", "", 0, 0, version, supports, space, estimate, compile, load, understands, \
        NULL, NULL                                                                                                 \
  }

uint32_t strop_plugin_abi_version(void) { return STROP_ABI_VERSION; }

strop_status strop_plugin_open(const strop_host* host, const strop_plugin** result, strop_error* error) {
  /* The first table ends before its last field, so what lies there is not its own. */
  static const strop_family all[] = {FAMILY(offsetof(strop_family, understands), "eager_short", "b_scale,i8,program"),
                                     FAMILY(sizeof(strop_family), "eager_silent", NULL),
                                     FAMILY(sizeof(strop_family), "eager_scaled", "b_scale"),
                                     FAMILY(sizeof(strop_family), "eager_quantised", "b_scale,i8")};
  static const strop_family* const families[] = {&all[0], &all[1], &all[2], &all[3]};
  static const strop_plugin plugin = {sizeof(strop_plugin), NULL, "eager", NULL, 4, families, close_nothing};
  *result = &plugin;
  return STROP_OK;
}
/* NOLINTEND(misc-unused-parameters) */
