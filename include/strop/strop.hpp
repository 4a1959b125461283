// Strop's whole C++ interface.
#pragma once

#include "strop/attention.hpp"
#include "strop/context.hpp"
#include "strop/conv.hpp"
#include "strop/database.hpp"
#include "strop/error.hpp"
#include "strop/gemm.hpp"
#include "strop/graph.hpp"
#include "strop/index.hpp"
#include "strop/kernel_spec.hpp"
#include "strop/merge.hpp"
#include "strop/names.hpp"
#include "strop/norm.hpp"
#include "strop/pointwise.hpp"
#include "strop/reduce.hpp"
#include "strop/resample.hpp"
#include "strop/search.hpp"
