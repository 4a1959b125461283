/* Plug-ins that must not load, each built with one of the macros below. Being C, they also show that the ABI is. */
#include <string.h>

#include "strop/plugin.h"

uint32_t strop_plugin_abi_version(void) {
#ifdef WRONG_ABI
  return STROP_ABI_VERSION + 1;
#else
  return STROP_ABI_VERSION;
#endif
}

#ifndef MISSING_SYMBOL
static void close_nothing(void* self) { (void)self; }

strop_status strop_plugin_open(const strop_host* host, const strop_plugin** result, strop_error* error) {
  static const strop_family family = {.size = sizeof(strop_family), .name = "hollow"};
  static const strop_family* const families[] = {&family};
  static strop_plugin plugin = {sizeof(strop_plugin), NULL, "broken", NULL, 1, families, close_nothing};
  (void)host;
  (void)error;
  *result = &plugin;
#if defined(FAILS_TO_OPEN)
  memset(error->message, '!', sizeof error->message); /* With no null at its end. */
  return 99;
#else
#if defined(SHORT_TABLE)
  plugin.size = sizeof(size_t);
#elif defined(NO_TABLE)
  *result = NULL;
#endif
  return STROP_OK;
#endif
}
#endif
