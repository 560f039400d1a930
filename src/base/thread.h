#pragma once

#include <pthread.h>

/* Starts a thread that takes no signals: those are for the main thread. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
