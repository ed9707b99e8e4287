/* The unnamed critical section of OpenMP, which libgomp would share between all PEs of a process. */
#include <pthread.h>

#include "internal.h"

static pthread_mutex_t critical = PTHREAD_MUTEX_INITIALIZER;

REPLACEMENT void GOMP_critical_start(void) { pthread_mutex_lock(&critical); }
REPLACEMENT void GOMP_critical_end(void) { pthread_mutex_unlock(&critical); }
