/* Builds a CUDA graph from one of ours, node by node. */
#include "backends/cuda/context.h"
#include "backends/cuda/module.h"
#include "runtime/recording.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_WITH_CONDITIONS = 12040, OLDEST_WITH_CASES = 12080 };

/* The driver's nodes that the next one waits for. */
typedef struct {
    const hd_cu_graph_node *at;
    size_t count;
} dependencies;

/* The driver's handle for a variable, in a list of all those that the graphs around a node declare. */
typedef struct binding {
    const hd_graph_variable *variable;
    unsigned long long handle;
    const struct binding *next;
} binding;

/* A place in one of the driver's graphs. */
typedef struct {
    hd_device *device;
    hd_cu_graph graph;
    dependencies after;
    const binding *bindings;
} place;

static place following(place p, const hd_cu_graph_node *node)
{
    p.after = (dependencies){node, 1};
    return p;
}

static hd_status add_join(place p, hd_cu_graph_node *added, hd_error *err)
{
    *added = p.after.count == 1 ? p.after.at[0] : NULL;
    if (!*added)
        TRY_ON(p.device, cuGraphAddEmptyNode, added, p.graph, p.after.at, p.after.count);
    return HD_OK;
}

static hd_status set_attribute(place p, hd_cu_graph_node node, struct hd_cu_launch_attribute attribute,
                               hd_error *err)
{
    TRY_ON(p.device, cuGraphKernelNodeSetAttribute, node, attribute.id, attribute.value);
    return HD_OK;
}

static hd_status add_launch(place p, const hd_launch *launch, hd_cu_graph_node *added, hd_error *err)
{
    hd_module *module = &launch->kernel->module;
    hd_cu_kernel_node node = {.function = (hd_cu_function)module->entry,
                              .shared_bytes = launch->shape.shared_bytes,
                              .parameters = launch->parameters};
    memcpy(node.grid, launch->shape.grid, sizeof node.grid);
    memcpy(node.block, launch->shape.block, sizeof node.block);
    HD_TRY(hd_cuda_allow_shared(p.device, module, node.shared_bytes, err));
    TRY_ON(p.device, cuGraphAddKernelNode, added, p.graph, p.after.at, p.after.count, &node);
    hd_launch_options options = launch->options ? *launch->options : (hd_launch_options){0};
    options.cooperative |= module->cooperative;
    struct hd_cu_launch_attribute attributes[HD_MOST_LAUNCH_ATTRIBUTES];
    for (int i = hd_cuda_launch_attributes(&options, attributes) - 1; i >= 0; i--)
        HD_TRY(set_attribute(p, *added, attributes[i], err));
    return HD_OK;
}

static const binding *find_binding(place p, uint64_t token)
{
    const binding *found = p.bindings;
    while (found && found->variable->token != token)
        found = found->next;
    return found;
}

static hd_status put_in_handles(place p, uint64_t *words, size_t count, hd_error *err)
{
    for (uint64_t *word = words; word < words + count; word++) {
        const binding *found = find_binding(p, *word);
        if (found && !found->variable->is_read)
            return hd_fail(err, HD_ERR_CAPTURE,
                           "CUDA C was given a condition that decides no node, or whose array is in use too");
        *word = found ? found->handle : *word;
    }
    return HD_OK;
}

/* Adds a launch of CUDA C, with handles in place of tokens. Its values come first in the node's data. */
static hd_status add_bound_launch(place p, const hd_node *node, hd_cu_graph_node *added, hd_error *err)
{
    hd_launch launch = node->launch;
    size_t size = (size_t)((char *)launch.parameters - node->data);
    char *values = malloc(size + (size_t)launch.parameter_count * sizeof(void *) + 1);
    if (!values) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return HD_ERR_MEMORY;
    }
    memcpy(values, node->data, size);
    launch.parameters = (void **)(values + size);
    for (int i = 0; i < launch.parameter_count; i++)
        launch.parameters[i] = values + ((char *)node->launch.parameters[i] - node->data);
    hd_status status = put_in_handles(p, (uint64_t *)values, size / sizeof(uint64_t), err);
    status = status == HD_OK ? add_launch(p, &launch, added, err) : status;
    free(values);
    return status;
}

static void run_call(void *call)
{
    hd_pending_callbacks++;
    hd_callback_run(call, 0);
}

static hd_status add_call(place p, const hd_node *node, hd_cu_graph_node *added, hd_error *err)
{
    hd_cu_host_node call = {run_call, node->call};
    TRY_ON(p.device, cuGraphAddHostNode, added, p.graph, p.after.at, p.after.count, &call);
    return HD_OK;
}

static hd_status add_copy(place p, const hd_node *node, hd_cu_graph_node *added, hd_error *err)
{
    hd_cu_copy copy = {.from = {.type = HD_CU_MEMORYTYPE_UNIFIED, .address = address_of(node->copy.from)},
                       .to = {.type = HD_CU_MEMORYTYPE_UNIFIED, .address = address_of(node->copy.to)},
                       .sizes = {node->copy.size, 1, 1}};
    TRY_ON(p.device, cuGraphAddMemcpyNode, added, p.graph, p.after.at, p.after.count, &copy,
           p.device->handle);
    return HD_OK;
}

/* The driver defines cudaGraphSetConditional as it loads the kernel. */
static const hd_source test_source = {.text = "extern \"C\" __device__ __cudart_builtin__ void "
                                              "cudaGraphSetConditional(unsigned long long, unsigned);\n"
                                              "extern \"C\" __global__ void heddle_test(unsigned long long "
                                              "handle, const char *at, int size, int wanted)\n"
                                              "{\n"
                                              "    int holds = 0;\n"
                                              "    for (int i = 0; i < size; i++)\n"
                                              "        holds |= at[i] != 0;\n"
                                              "    cudaGraphSetConditional(handle, holds == wanted);\n"
                                              "}\n",
                                      .entry = "heddle_test",
                                      .optimize = true};

/* One of the driver's conditional nodes, whose body runs if, or while, the condition is `wanted`. */
typedef struct {
    hd_condition_cell condition;
    int wanted;
    unsigned long long handle;
} conditional;

static hd_status add_test(place p, conditional *c, hd_cu_graph_node *added, hd_error *err)
{
    if (!p.device->condition_kernel) { /* it stays loaded for good */
        hd_kernel *kernel;
        HD_TRY(hd_kernel_get(p.device, &test_source, &kernel, err));
        p.device->condition_kernel = kernel;
    }
    void *parameters[] = {&c->handle, (void *)&c->condition.address, &c->condition.size, &c->wanted};
    hd_launch launch = {p.device->condition_kernel, {{1, 1, 1}, {1, 1, 1}, 0}, .parameters = parameters};
    return add_launch(p, &launch, added, err);
}

static hd_status check_conditions(hd_error *err)
{
    if (hd_driver.version >= OLDEST_WITH_CONDITIONS && hd_driver.cuGraphAddNode &&
        hd_driver.cuGraphConditionalHandleCreate)
        return HD_OK;
    return hd_fail(err, HD_ERR_SUPPORT,
                   "a branch or a loop in a graph needs CUDA 12.4 (driver 550) or later");
}

static hd_status begin_conditional(place p, conditional *c, hd_cu_graph_node *added, hd_error *err)
{
    HD_TRY(check_conditions(err));
    TRY_ON(p.device, cuGraphConditionalHandleCreate, &c->handle, p.graph, p.device->handle, 0, 0);
    return add_test(p, c, added, err);
}

static hd_status add_graph(place p, const hd_graph *graph, hd_cu_graph_node *added, hd_error *err);

static hd_status add_conditional(place p, conditional *c, bool loops, const hd_graph *body,
                                 hd_cu_graph_node *added, hd_error *err)
{
    hd_cu_conditional_node node = {.kind = HD_CU_GRAPH_NODE_TYPE_CONDITIONAL,
                                   .handle = c->handle,
                                   .type = loops ? HD_CU_GRAPH_COND_TYPE_WHILE : HD_CU_GRAPH_COND_TYPE_IF,
                                   .body_count = 1,
                                   .context = p.device->handle};
    TRY_ON(p.device, cuGraphAddNode, added, p.graph, p.after.at, p.after.count, &node);
    place inside = {p.device, .graph = node.bodies[0], .bindings = p.bindings};
    hd_cu_graph_node last;
    HD_TRY(add_graph(inside, body, &last, err));
    return loops ? add_test(following(inside, &last), c, &(hd_cu_graph_node){NULL}, err) : HD_OK;
}

/* Both tests come first, since a body may change the condition. Only CUDA 12.8 has an `else`. */
static hd_status add_branch_or_loop(place p, const hd_node *node, hd_cu_graph_node *added, hd_error *err)
{
    conditional sides[] = {{node->condition, .wanted = true}, {node->condition, .wanted = false}};
    hd_cu_graph_node last;
    HD_TRY(add_join(p, &last, err));
    for (int step = 0; step < 2 * HD_COUNT(sides); step++, last = *added) {
        int side = step % HD_COUNT(sides);
        *added = last;
        if (node->bodies[side] && step < HD_COUNT(sides))
            HD_TRY(begin_conditional(following(p, &last), &sides[side], added, err));
        else if (node->bodies[side])
            HD_TRY(add_conditional(following(p, &last), &sides[side], node->kind == HD_NODE_LOOP,
                                   node->bodies[side], added, err));
    }
    return HD_OK;
}

static hd_status add_choice(place p, const hd_graph *cases, hd_cu_graph_node *added, hd_error *err)
{
    const binding *chooser = find_binding(p, cases->chosen_by);
    if (!chooser || !chooser->variable->is_read)
        return hd_fail(err, HD_ERR_CAPTURE,
                       "a node's condition must come from its own graph, or one around that");
    if ((cases->choice == HD_CHOICE_SWITCH || cases->node_count > 1) && hd_driver.version < OLDEST_WITH_CASES)
        return hd_fail(err, HD_ERR_SUPPORT,
                       "an else or a switch that CUDA C decides needs CUDA 12.8 (driver 570) or later");
    hd_cu_conditional_node node = {.kind = HD_CU_GRAPH_NODE_TYPE_CONDITIONAL,
                                   .handle = chooser->handle,
                                   .type = (int)cases->choice,
                                   .body_count = (unsigned)cases->node_count,
                                   .context = p.device->handle};
    TRY_ON(p.device, cuGraphAddNode, added, p.graph, p.after.at, p.after.count, &node);
    for (const hd_node *each = cases->first; each; each = each->next) {
        place inside = {p.device, .graph = node.bodies[each->number], .bindings = p.bindings};
        HD_TRY(add_graph(inside, each->bodies[0], &(hd_cu_graph_node){NULL}, err));
    }
    return HD_OK;
}

/* A child is written out, since the driver's own child graphs cannot hold conditional nodes. */
static hd_status add_node(place p, const hd_node *node, hd_cu_graph_node *added, hd_error *err)
{
    switch (node->kind) {
    case HD_NODE_LAUNCH:
        return p.bindings && node->launch.options ? add_bound_launch(p, node, added, err)
                                                  : add_launch(p, &node->launch, added, err);
    case HD_NODE_CALL: return add_call(p, node, added, err);
    case HD_NODE_COPY: return add_copy(p, node, added, err);
    case HD_NODE_CHILD:
        return node->bodies[0] ? add_graph(p, node->bodies[0], added, err) : add_join(p, added, err);
    case HD_NODE_BRANCH:
    case HD_NODE_LOOP: return add_branch_or_loop(p, node, added, err);
    case HD_NODE_NATIVE:
        TRY_ON(p.device, cuGraphAddChildGraphNode, added, p.graph, p.after.at, p.after.count, node->native);
        return HD_OK;
    default: return add_join(p, added, err);
    }
}

/* Leaves in `made` the driver's node for each of ours that no other waits for, and NULL for the rest. */
static hd_status add_nodes(place start, const hd_graph *graph, hd_cu_graph_node *made, hd_error *err)
{
    for (const hd_node *node = graph->first; node; node = node->next) {
        hd_cu_graph_node after[HD_COUNT(node->after)];
        size_t count = 0;
        for (int i = 0; i < HD_COUNT(node->after); i++)
            if (node->after[i] && (!count || after[0] != made[node->after[i]->number]))
                after[count++] = made[node->after[i]->number];
        place p = {start.device, start.graph, count ? (dependencies){after, count} : start.after,
                   start.bindings};
        HD_TRY(add_node(p, node, &made[node->number], err));
    }
    for (const hd_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < HD_COUNT(node->after); i++)
            if (node->after[i])
                made[node->after[i]->number] = NULL;
    return HD_OK;
}

static hd_status add_and_join(place p, const hd_graph *graph, hd_cu_graph_node *added, hd_error *err)
{
    hd_cu_graph_node *made = calloc((size_t)graph->node_count + 1, sizeof *made);
    if (!made) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return HD_ERR_MEMORY;
    }
    hd_status status = add_nodes(p, graph, made, err);
    size_t leaves = 0;
    for (int i = 0; i < graph->node_count; i++) {
        size_t same = 0;
        while (made[i] && same < leaves && made[same] != made[i])
            same++;
        if (made[i] && same == leaves)
            made[leaves++] = made[i];
    }
    p.after = leaves ? (dependencies){made, leaves} : p.after;
    status = status == HD_OK ? add_join(p, added, err) : status;
    free((void *)made);
    return status;
}

static hd_status bind_all(place *p, const hd_graph_variable *variable, binding *bindings, hd_error *err)
{
    for (binding *made = bindings; variable; variable = variable->next, made++) {
        *made = (binding){variable, .next = p->bindings};
        p->bindings = made;
        HD_TRY(variable->is_read ? check_conditions(err) : HD_OK);
        if (variable->is_read)
            TRY_ON(p->device, cuGraphConditionalHandleCreate, &made->handle, p->graph, p->device->handle,
                   variable->initial, HD_CU_GRAPH_COND_ASSIGN_DEFAULT);
    }
    return HD_OK;
}

/* `added` is then one node that comes after all the graph's. */
static hd_status add_graph(place p, const hd_graph *graph, hd_cu_graph_node *added, hd_error *err)
{
    if (graph->chosen_by)
        return add_choice(p, graph, added, err);
    size_t count = 0;
    for (const hd_graph_variable *variable = graph->variables; variable; variable = variable->next)
        count++;
    binding *bindings = calloc(count + 1, sizeof *bindings);
    if (!bindings) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return HD_ERR_MEMORY;
    }
    hd_status status = bind_all(&p, graph->variables, bindings, err);
    status = status == HD_OK ? add_and_join(p, graph, added, err) : status;
    free(bindings);
    return status;
}

static hd_status instantiate(hd_graph *graph, hd_cu_graph built, hd_error *err)
{
    hd_cu_graph_exec executable = NULL;
    HD_TRY(add_graph((place){graph->device, .graph = built}, graph, &(hd_cu_graph_node){NULL}, err));
    TRY_ON(graph->device, cuGraphInstantiateWithFlags, &executable, built, 0);
    if (!atomic_compare_exchange_strong(&graph->executable, &(void *){NULL}, executable))
        DISPOSE(graph->device, cuGraphExecDestroy, executable);
    return HD_OK;
}

hd_status hd_cuda_graph_build(hd_graph *graph, hd_error *err)
{
    hd_cu_graph built = NULL;
    TRY_ON(graph->device, cuGraphCreate, &built, 0);
    hd_status status = instantiate(graph, built, err);
    DISPOSE(graph->device, cuGraphDestroy, built);
    return status;
}

hd_status hd_cuda_graph_launch(const hd_graph *graph, hd_stream *stream, hd_error *err)
{
    HD_TRY(hd_stream_before_work(stream, err));
    ENQUEUE(graph->device, cuGraphLaunch, graph->executable, stream->handle);
    return hd_stream_after_work(stream, err);
}

void hd_cuda_graph_free(hd_graph *graph)
{
    DISPOSE(graph->device, cuGraphExecDestroy, graph->executable);
}

hd_status hd_cuda_capture_add(hd_stream *stream, const hd_node *node, hd_error *err)
{
    place p = {.device = stream->device};
    hd_cu_graph_node added;
    TRY_ON(p.device, cuStreamGetCaptureInfo, stream->handle, &(int){0}, NULL, &p.graph, &p.after.at,
           &p.after.count);
    HD_TRY(add_join(p, &added, err)); /* the driver's list lasts only until its next call */
    hd_cu_graph_node start = added;
    HD_TRY(add_node(following(p, &start), node, &added, err));
    TRY_ON(p.device, cuStreamUpdateCaptureDependencies, stream->handle, &added, 1,
           HD_CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    return HD_OK;
}
