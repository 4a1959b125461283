/* The C ABI between libstrop and its plug-ins. strop/plugin/ wraps it for C++.
 *
 * - Every struct starts with its own size and only ever gains trailing fields. Lists of structs are lists of pointers.
 * - A function that can fail returns a strop_status, and on failure fills its strop_error. No exception crosses.
 * - Any function may be called from several threads at once.
 * - Pointers that a call receives are valid for that call alone, but for strop_host, which outlives the plug-in.
 * - Unless the target is an architecture alone, its device is current during every call to a family or a kernel.
 */
#ifndef STROP_PLUGIN_H
#define STROP_PLUGIN_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STROP_ABI_VERSION 1

typedef int32_t strop_status;
enum {
  STROP_OK = 0,
  STROP_INVALID_ARGUMENT = 1,
  STROP_UNSUPPORTED = 2,
  STROP_OUT_OF_MEMORY = 3,
  STROP_COMPILE_FAILED = 4,
  STROP_DEVICE_FAILED = 5,
  STROP_IO_FAILED = 6,
  STROP_INTERNAL = 7
};

typedef struct strop_error {
  size_t size;
  char message[2048];
} strop_error;

/* Receives a result of any length, one item for each call. */
typedef struct strop_sink {
  size_t size;
  void* self;
  void (*write)(void* self, const void* data, size_t bytes);
} strop_sink;

/* Problems */

#define STROP_TENSOR_OUTPUT 1U
#define STROP_TENSOR_CONSTANT 2U

typedef struct strop_tensor {
  size_t size;
  const char* name;
  const char* dtype; /* "f16" */
  size_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements; 0 for every dimension of size 1. */
  int32_t alignment;      /* Of element 0, in bytes. */
  uint32_t flags;
} strop_tensor;

typedef struct strop_attribute {
  size_t size;
  const char* name;
  size_t count;
  const int64_t* values;
  const char* text;
} strop_attribute;

/* Already validated. docs/plugins.md lists each operation's tensors, attributes and scalars. */
typedef struct strop_problem {
  size_t size;
  const char* operation;
  size_t tensor_count;
  const strop_tensor* const* tensors;
  size_t attribute_count;
  const strop_attribute* const* attributes;
  size_t scalar_count;
  const char* const* scalar_names;
} strop_problem;

/* The fields mean what those of strop::Target do. */
typedef struct strop_target {
  size_t size;
  const char* platform;
  const char* architecture;
  const char* model;
  int32_t ordinal;
  int32_t units;
  int64_t memory_bytes;
  int64_t cache_bytes;
  int64_t shared_bytes;
  double clock_hz;
  double flops_16bit;
  double flops_tf32;
  double flops_f32;
  double bandwidth;
  int32_t untried;
} strop_target;

/* Kernels */

typedef struct strop_arguments {
  size_t size;
  void* const* tensors;  /* In the problem's order. */
  const double* scalars; /* Likewise. */
  void* prepared;
  void* workspace;
  void* stream;
} strop_arguments;

typedef struct strop_kernel {
  size_t size;
  void* self;
  size_t workspace_bytes;
  size_t prepared_bytes;
  /* Fills `prepared` from the constant tensor, the only one whose address is given. Null if there is none to fill. */
  strop_status (*prepare)(void* self, const strop_arguments*, strop_error*);
  /* Never called for a problem whose outputs are empty. The address of a tensor that was prepared may be null. */
  strop_status (*run)(void* self, const strop_arguments*, strop_error*);
  void (*destroy)(void* self);
  /* Optional. Kernels of a family that give the same text prepare the same bytes from one tensor, and can share them.
   */
  const char* prepared_form;
} strop_kernel;

/* Families */

#define STROP_TRAIT_NONDETERMINISTIC 1U
#define STROP_TRAIT_NARROW_ACCUMULATOR 2U
#define STROP_TRAIT_SPREADS_NONFINITE 4U
#define STROP_TRAIT_UNSTABLE 8U
#define STROP_TRAIT_TUNED_ONLY 16U
#define STROP_TRAIT_DROPS_NAN 32U
/* The config may also come back with "specialise=1" added, for a binary that need serve only this problem. */
#define STROP_TRAIT_SPECIALISABLE 64U
/* A vendor's library is known to be faster here. If this is the best estimate, an untuned call goes to one. */
#define STROP_TRAIT_YIELDS 128U

typedef struct strop_estimate {
  size_t size;
  double us;              /* Negative without a cost model. */
  size_t workspace_bytes; /* A lower bound; the loaded kernel has the last word. */
  uint32_t traits;
} strop_estimate;

/* Wraps a vendor's library. It has no cost model, and untuned it is asked only if the others fail or yield. */
#define STROP_FAMILY_VENDOR 1U
/* Other families are checked against it. It is a candidate only when it is named. */
#define STROP_FAMILY_REFERENCE 2U

/* A config is text: "tile_m=128,tile_n=64". Only those that `space` gave for the same problem come back, and
 * their specialised forms. */
typedef struct strop_family {
  size_t size;
  void* self;
  const char* name;
  const char* summary;
  const char* platform;
  const char* operations;    /* Joined by commas. */
  const char* architectures; /* Likewise; empty for all. */
  int32_t priority;
  uint32_t flags;
  /* Text that changes whenever the source, the compiler or the library behind the family does. */
  strop_status (*version)(void* self, const strop_sink*, strop_error*);
  /* STROP_UNSUPPORTED, with the reason, to refuse. */
  strop_status (*supports)(void* self, const strop_target*, const strop_problem*, strop_error*);
  /* Every legal config. Among equal estimates, the earlier is preferred. */
  strop_status (*space)(void* self, const strop_target*, const strop_problem*, const strop_sink*, strop_error*);
  strop_status (*estimate)(void* self, const strop_target*, const strop_problem*, const char* config, strop_estimate*,
                           strop_error*);
  /* Gives the bytes that `load` binds, if it needs any. It needs no device. */
  strop_status (*compile)(void* self, const strop_target*, const strop_problem*, const char* config, const strop_sink*,
                          strop_error*);
  strop_status (*load)(void* self, const strop_target*, const strop_problem*, const char* config, const void* binary,
                       size_t binary_bytes, const strop_kernel** kernel, strop_error*);
  /* The operands, attributes and types beyond its operations' base forms that it handles, joined by commas:
   * "program,i8". It never sees a problem with any other. Null for none. */
  const char* understands;
  /* Optional. Text that is equal for problems that share a binary, so that one can be checked on a smaller one. */
  strop_status (*binary_key)(void* self, const strop_target*, const strop_problem*, const char* config,
                             const strop_sink*, strop_error*);
  /* Optional. As `space` and in its order, but it may leave out the configs that are only for tuning. */
  strop_status (*untuned_space)(void* self, const strop_target*, const strop_problem*, const strop_sink*, strop_error*);
} strop_family;

/* Platforms */

/* Compares `count` elements by strop/plugin/tolerance.hpp, all in device memory. */
typedef struct strop_comparison {
  size_t size;
  const char* dtype;
  int64_t count;
  const void* actual;
  const void* expected;   /* f32; or, where `magnitude` is null, of `dtype` and compared bit for bit. */
  const float* magnitude; /* Where all its bits are set, so must those of `actual` be: nothing may write there. */
  float per_magnitude;
  float absolute;
} strop_comparison;

typedef strop_status (*strop_enqueue)(void* user, void* stream, strop_error*);

/* A kind of device. From `allocate` on, the functions act on the device that this thread has entered. */
typedef struct strop_platform {
  size_t size;
  void* self;
  const char* name;
  /* Fails, with the reason, where there is no driver or no device. */
  strop_status (*count)(void* self, int32_t* devices, strop_error*);
  /* Describes a device or, if `ordinal` is -1, an architecture. The target lives as long as the plug-in. */
  strop_status (*describe)(void* self, int32_t ordinal, const char* architecture, const strop_target**, strop_error*);
  /* Makes a device current on this thread; `leave` restores what was. Pairs nest. */
  strop_status (*enter)(void* self, int32_t ordinal, void** token, strop_error*);
  void (*leave)(void* self, void* token);
  strop_status (*allocate)(void* self, size_t bytes, void** memory, strop_error*);
  void (*release)(void* self, void* memory);
  strop_status (*create_stream)(void* self, void** stream, strop_error*);
  void (*destroy_stream)(void* self, void* stream);
  /* Either side may be host memory. Ordered on the stream, like `fill`. */
  strop_status (*copy)(void* self, void* destination, const void* source, size_t bytes, void* stream, strop_error*);
  strop_status (*fill)(void* self, void* destination, uint8_t byte, size_t bytes, void* stream, strop_error*);
  strop_status (*synchronize)(void* self, void* stream, strop_error*);
  int32_t (*is_capturing)(void* self, void* stream);
  /* Keeps the work that `enqueue` issues, without running it. `user` outlives the recording. */
  strop_status (*record)(void* self, strop_enqueue enqueue, void* user, void* stream, void** recording, strop_error*);
  /* Runs a recording to its end and gives the device's time for it. */
  strop_status (*replay)(void* self, void* recording, double* us, strop_error*);
  void (*discard)(void* self, void* recording);
  /* Gives the index of the first element that fails, or -1. */
  strop_status (*compare)(void* self, const strop_comparison*, void* stream, int64_t* first, strop_error*);
  /* Optional. Keeps the launches that `enqueue` makes of this plug-in's own kernels, without running them or touching
   * any stream, so that they can be launched as one. It gives null where that would save nothing. */
  strop_status (*bundle)(void* self, strop_enqueue enqueue, void* user, void** bundle, strop_error*);
  strop_status (*launch_bundle)(void* self, void* bundle, void* stream, strop_error*);
  /* Its launches need not have ended. */
  void (*discard_bundle)(void* self, void* bundle);
} strop_platform;

/* Plug-ins */

typedef int32_t strop_log_level;
enum { STROP_LOG_DEBUG = 0, STROP_LOG_INFO = 1, STROP_LOG_WARNING = 2 };

#define STROP_HOST_READ_ONLY 1U
#define STROP_HOST_NEVER_COMPILE 2U

typedef struct strop_host {
  size_t size;
  void* self;
  const char* cache_directory; /* Empty where there is none. */
  uint32_t flags;
  void (*log)(void* self, strop_log_level level, const char* message);
} strop_host;

typedef struct strop_plugin {
  size_t size;
  void* self;
  const char* name;
  const strop_platform* platform; /* Null if it only adds families to other plug-ins' devices. */
  size_t family_count;
  const strop_family* const* families;
  void (*close)(void* self); /* Called after its last kernel is destroyed. */
} strop_plugin;

/* A plug-in exports these two. It is opened once for each context. */
__attribute__((visibility("default"))) uint32_t strop_plugin_abi_version(void);
__attribute__((visibility("default"))) strop_status strop_plugin_open(const strop_host*, const strop_plugin**,
                                                                      strop_error*);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
