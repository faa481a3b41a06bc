// Makes a good call a doubtful one.
#pragma once

#include "calls/call.h"

// Each changes one thing.
void spoil_keyword(random_call *call);
void spoil_tensor(chance *from, tw_tensor *tensor);
