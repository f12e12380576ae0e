#include "interpreter/front_end.h"

GsFrontEnd gs_python;
