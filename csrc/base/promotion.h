// NumPy 2's rule for the dtype in which two arrays meet. Valid as C and as C++.
#pragma once

#include "base/dtype.h"

TWI_INLINE tw_dtype twi_promote(tw_dtype a, tw_dtype b) {
  if (a == b || b == TW_BOOL) return a;
  if (a == TW_BOOL) return b;
  if (twi_is_float(a) && twi_is_float(b)) return twi_common_float(a, b);
  // A float is joined by any integer, and a signed integer by an unsigned one.
  const bool a_leads = twi_is_float(a) || (!twi_is_float(b) && twi_dtype_code(a) == TWI_CODE_INT);
  const tw_dtype leader = a_leads ? a : b, other = a_leads ? b : a;
  const int bits = twi_dtype_bits(other);
  if (twi_dtype_bits(leader) > bits) return leader;
  if (twi_dtype_code(leader) == twi_dtype_code(other)) return other;
  if (twi_is_float(leader)) return bits == 16 ? TW_FLOAT32 : TW_FLOAT64;
  return bits == 8 ? TW_INT16 : bits == 16 ? TW_INT32 : bits == 32 ? TW_INT64 : TW_FLOAT64;
}
