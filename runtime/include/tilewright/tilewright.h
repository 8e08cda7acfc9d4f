// The whole C++ interface. C programs include tilewright/c_api.h.
#pragma once

#include "tilewright/block_rhs.h"
#include "tilewright/context.h"
#include "tilewright/decoder.h"
#include "tilewright/dynamic_view.h"
#include "tilewright/element.h"
#include "tilewright/layout.h"
#include "tilewright/matmul.h"
#include "tilewright/pack_blocks.h"
#include "tilewright/packed_rhs.h"
#include "tilewright/prepared_matmul.h"
#include "tilewright/shape_observer.h"
#include "tilewright/status.h"
#include "tilewright/tuned_rules.h"
#include "tilewright/version.h"
#include "tilewright/view.h"
