/* The former place of array/borrow.h, by which ufunc/ufunc.h still includes it. */
#include "python/array/borrow.h"
