/* The unnamed critical section of OpenMP, which libgomp would share between all PEs of a process. */
#include <pthread.h>

#include "internal.h"

/* The link asks for this by name, or a libgomp earlier on the command line would win. */
PRIVATE pthread_mutex_t parweave_critical = PTHREAD_MUTEX_INITIALIZER;

REPLACEMENT void GOMP_critical_start(void) { pthread_mutex_lock(&parweave_critical); }
REPLACEMENT void GOMP_critical_end(void) { pthread_mutex_unlock(&parweave_critical); }
