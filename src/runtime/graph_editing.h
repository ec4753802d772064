/* graph_editing.h: what cuda.core's graphs need beyond recording: calls on the host, nodes that are filled in
 * later, and the conditions that CUDA C sets through the driver.
 *
 * The functions that take a graph need one whose recording has ended, and that has been neither launched nor
 * put into another. Only one thread at a time may call them.
 */
#ifndef HD_RUNTIME_GRAPH_EDITING_H
#define HD_RUNTIME_GRAPH_EDITING_H

#include "runtime/graph.h"

/* Records a call of `run`, on the host, under the rules of hd_stream_call. The stream must be recording. */
hd_status hd_stream_add_call(hd_stream *stream, void (*run)(void *context), void *context, hd_error *err);
/* Records a node that does nothing until hd_graph_fill gives it a child. The stream must be recording. */
hd_status hd_stream_add_slot(hd_stream *stream, int *slot, hd_error *err);
hd_status hd_graph_fill(hd_graph *graph, int slot, hd_graph *child, hd_error *err);

/* A value that kernels set with cudaGraphSetConditional. The driver gives it a handle only as it builds the
 * graph, so launches of CUDA C pass the `token`, and the handle then takes its place in their parameters. */
typedef struct hd_graph_variable {
    uint64_t token;
    unsigned initial;
    bool is_read; /* by some choice. If not, the driver would refuse the graph, so no launch may pass it. */
    struct hd_graph_variable *next;
} hd_graph_variable;

/* Declares the variable for all that is in the graph. */
hd_status hd_graph_declare(hd_graph *graph, hd_graph_variable variable, hd_error *err);

/* The driver's numbers. An `if` has one case, or two with an `else`, and a loop has one. */
typedef enum { HD_CHOICE_IF, HD_CHOICE_WHILE, HD_CHOICE_SWITCH } hd_choice_kind;

/* Takes a GPU's graph that only launches others, and makes those the cases that a variable chooses among. It
 * can then only be put into a graph that declares the variable. */
hd_status hd_graph_choose_by(hd_graph *graph, uint64_t token, hd_choice_kind kind, hd_error *err);

#endif
