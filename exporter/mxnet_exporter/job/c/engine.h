// What queueing a task and running it have in common.
#pragma once
#include "timer.h"

enum { NEW_OPERATOR = 4, PUSH = 6, PUSH_ASYNC = 7, PUSH_SYNC = 14, RUN = 3, EXECUTOR_TYPE = 4, METHODS = 15 };
enum { UNKNOWN, BY_VALUE, BY_REFERENCE };  // conventions

// Old compilers pass a std::function's arguments on the stack, and new ones by pointer. We pass on both.
typedef struct { RunContext context; Callback callbacks[2]; } Stacked;
typedef void (*Invoker)(Function *, RunContext *, Callback *, Callback *, Stacked);

// The unwinder calls this function as an error passes. A cleanup attribute would link in a second unwinder.
#define ON_ERROR(function) __asm__(".cfi_personality 0x1b, " #function)
enum { CLEANING_UP = 2, GO_ON = 8 };

// engine.c
extern int convention;
void *original(void *object, int method);

// tasks.c
extern uint32_t errors;  // odd from a task's failure until MXNet throws its error at whoever waits
void run_sync(Function *function, RunContext *context, Callback *first, Callback *second, Stacked stacked);
void run_async(Function *function, RunContext *context, Callback *first, Callback *second, Stacked stacked);
void run_node(char *executor, RunContext context, bool is_gpu);
