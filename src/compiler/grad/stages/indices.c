/* The linear forms of integers. Each is checked to fit its type throughout the nest, so nothing wraps. */
#include "compiler/grad/stages/nest.h"

#include <string.h>

/* Forms stay so small that sums and products of a few cannot overflow. */
static const int64_t largest = (int64_t)1 << 40;

static hd_index linear(hd_form form)
{
    return (hd_index){.is_linear = true, .form = form};
}

static hd_index of_number(hd_wide number)
{
    return number < -largest || number > largest ? (hd_index){0} : linear(hd_constant_form((int64_t)number));
}

static bool is_number(const hd_index *index)
{
    return index->is_linear && !index->is_bent && !hd_variables_in(&index->form);
}

static hd_index sum(const hd_index *a, int64_t factor, const hd_index *b)
{
    hd_wide size = hd_magnitude(b->form.constant);
    for (int v = 0; v < HD_MOST_VARIABLES; v++)
        size += hd_magnitude(b->form.times[v]);
    if (size * hd_magnitude(factor) > largest)
        return (hd_index){0};
    return (hd_index){true, a->is_bent || b->is_bent, .form = hd_form_sum(a->form, factor, &b->form)};
}

/* start + a * b */
static hd_index product(const hd_index *start, const hd_index *a, const hd_index *b)
{
    return is_number(a)   ? sum(start, a->form.constant, b)
           : is_number(b) ? sum(start, b->form.constant, a)
                          : (hd_index){0};
}

/* Makes two variables of the one that `form` is, for its quotient and its remainder. */
static void split(hd_nest *nest, const hd_form *form, int64_t divisor)
{
    int v = __builtin_ctz(hd_variables_in(form));
    hd_form bare = hd_variable_form(v);
    int64_t length = hd_length_along(&nest->box, v);
    if (!hd_forms_are_equal(form, &bare) || length <= divisor || nest->has_split)
        return;
    hd_counter *c = nest->counters;
    while (!c->form.times[v])
        c++;
    int digit = 0;
    while (c->scales[digit] != c->form.times[v])
        digit++;
    if (c->digits == HD_MOST_DIGITS || (digit + 1 < c->digits && length % divisor))
        return;
    memmove(&c->scales[digit + 1], &c->scales[digit], (size_t)(c->digits++ - digit) * sizeof *c->scales);
    c->scales[digit + 1] *= divisor;
    nest->has_split = true;
}

/* The result if the dividend's terms fall apart into a multiple of the divisor and a remainder. */
static hd_index divide_exactly(const hd_nest *nest, const hd_index *a, int64_t divisor, bool wants_rest)
{
    hd_form quotient = {0};
    for (int v = 0; v < HD_MOST_VARIABLES; v++)
        quotient.times[v] = a->form.times[v] % divisor ? 0 : a->form.times[v] / divisor;
    hd_form rest = hd_form_sum(a->form, -divisor, &quotient);
    hd_range range = hd_form_range(&rest, &nest->box);
    quotient.constant = hd_floor_quotient((int64_t)range.low, divisor);
    rest.constant -= quotient.constant * divisor;
    bool is_exact = range.high - range.low < divisor && hd_form_range(&rest, &nest->box).high < divisor;
    return (hd_index){is_exact, a->is_bent, .form = wants_rest ? rest : quotient};
}

static hd_index divide(hd_nest *nest, const hd_index *a, int64_t divisor, bool wants_rest)
{
    hd_index result = divide_exactly(nest, a, divisor, wants_rest);
    if (!result.is_linear && nest->may_split && !a->is_bent)
        split(nest, &a->form, divisor);
    return result;
}

static hd_index bend(hd_nest *nest, const hd_inst *value, int side, int64_t times)
{
    const hd_index *other = hd_index_of(nest, value->args[!side]);
    hd_index result =
        is_number(other) ? sum(hd_index_of(nest, value->args[side]), times, other) : (hd_index){0};
    result.bend = (hd_bend){true, side, times};
    result.is_bent = true;
    return result;
}

static hd_index of_division(hd_nest *nest, const hd_inst *value, const hd_index *a, const hd_index *b)
{
    bool wants_rest = value->op == HD_OP_MODULO || value->op == HD_OP_REST;
    bool truncates = value->op == HD_OP_QUOTIENT || value->op == HD_OP_REST;
    hd_range range = hd_form_range(&a->form, &nest->box);
    int64_t divisor = b->form.constant, middle = (int64_t)(range.low + range.high) / 2;
    if (!is_number(b) || divisor <= 0 || (truncates && middle < 0))
        return (hd_index){0};
    bool is_natural = !truncates || range.low >= 0;
    hd_index exact = is_natural ? divide_exactly(nest, a, divisor, wants_rest) : (hd_index){0};
    if (exact.is_linear)
        return exact;
    if (wants_rest && range.high - range.low < divisor + divisor / 2)
        return bend(nest, value, 0, -hd_floor_quotient(middle, divisor));
    return is_natural ? divide(nest, a, divisor, wants_rest) : exact;
}

static hd_index of_shift(hd_nest *nest, const hd_inst *value, const hd_index *a, const hd_index *b)
{
    if (!is_number(b) || b->form.constant < 0 || b->form.constant > 30)
        return (hd_index){0};
    int64_t power = (int64_t)1 << b->form.constant;
    return value->op == HD_OP_SHIFT_LEFT ? sum(a, power - 1, a) : divide(nest, a, power, false);
}

static hd_index of_wrap(hd_nest *nest, const hd_inst *value, const hd_index *a, const hd_index *length)
{
    hd_range range = hd_form_range(&a->form, &nest->box);
    return range.low >= 0 ? sum(a, 0, a) : range.high < 0 ? sum(a, 1, length) : bend(nest, value, 0, 0);
}

static hd_index of_extremum(hd_nest *nest, const hd_inst *value, const hd_index *a, const hd_index *b)
{
    hd_index excess = sum(a, -1, b);
    hd_range range = hd_form_range(&excess.form, &nest->box);
    if (!excess.is_linear || (range.low < 0 && range.high > 0))
        return bend(nest, value, is_number(a), 0);
    excess.form = ((range.high <= 0) == (value->op == HD_OP_MIN) ? a : b)->form;
    return excess;
}

static hd_index of_unpinned(hd_nest *nest, const hd_inst *value)
{
    const hd_stage_request *request = nest->request;
    switch (value->op) {
    case HD_OP_CONST: return of_number(hd_bits_to_integer(value->type, value->bits));
    case HD_OP_PARAM:
        return of_number(
            hd_bits_to_integer(value->type, hd_bits_of_integer(value->type, request->slots[value->number])));
    case HD_OP_BLOCK_DIM: return of_number(request->block[value->number]);
    case HD_OP_GRID_DIM: return of_number(request->grid[value->number]);
    case HD_OP_THREAD_INDEX:
    case HD_OP_BLOCK_INDEX: {
        hd_index position = linear(nest->counters[value->number].form);
        return divide(nest, &position, request->block[value->number], value->op == HD_OP_THREAD_INDEX);
    }
    default: return (hd_index){0};
    }
}

static hd_index of_phi(hd_nest *nest, const hd_inst *phi)
{
    const hd_counter *counter = phi->block->is_header ? hd_counter_of(nest, phi->block->loop) : NULL;
    if (!counter || !counter->count || counter->loop.counter.phi != phi)
        return (hd_index){0};
    hd_index turn = linear(counter->form);
    return counter->strided_axis >= 0
               ? turn
               : sum(hd_index_of(nest, counter->loop.counter.start), counter->step, &turn);
}

/* A header also runs with its counter past the end, where what the variable's range shows may be false. */
static bool uses_counter_in_header(const hd_nest *nest, const hd_inst *value, const hd_index *operand)
{
    return value->block->is_header &&
           hd_variables_in(&operand->form) & hd_variables_in(&hd_counter_of(nest, value->block->loop)->form);
}

static hd_index of_operation(hd_nest *nest, const hd_inst *value)
{
    static const hd_index zero = {.is_linear = true};
    if (value->count > 3 || hd_has(value, ~0) || value->op == HD_OP_EXIT_COPY)
        return (hd_index){0};
    const hd_index *args[3] = {&zero, &zero, &zero};
    for (int i = 0; i < value->count; i++)
        if (!(args[i] = hd_index_of(nest, value->args[i]))->is_linear ||
            uses_counter_in_header(nest, value, args[i]))
            return (hd_index){0};
    switch (value->op) {
    case HD_OP_CONVERT: return sum(&zero, 1, args[0]);
    case HD_OP_NEGATE: return sum(&zero, -1, args[0]);
    case HD_OP_ADD:
    case HD_OP_ADVANCE: return sum(args[0], 1, args[1]);
    case HD_OP_SUBTRACT: return sum(args[0], -1, args[1]);
    case HD_OP_MULTIPLY: return product(&zero, args[0], args[1]);
    case HD_OP_SHIFT_LEFT:
    case HD_OP_SHIFT_RIGHT: return of_shift(nest, value, args[0], args[1]);
    case HD_OP_OFFSET: return product(args[0], args[1], args[2]);
    case HD_OP_WRAP_INDEX: return of_wrap(nest, value, args[0], args[1]);
    case HD_OP_MIN:
    case HD_OP_MAX: return of_extremum(nest, value, args[0], args[1]);
    case HD_OP_FLOOR_DIVIDE:
    case HD_OP_MODULO:
    case HD_OP_QUOTIENT:
    case HD_OP_REST: return of_division(nest, value, args[0], args[1]);
    default: return (hd_index){0};
    }
}

hd_index hd_work_out_index(hd_nest *nest, const hd_inst *value)
{
    if (!hd_is_integer(value->type))
        return (hd_index){0};
    int axis = hd_position_axis(value, NULL);
    hd_index found = axis >= 0                ? linear(nest->counters[axis].form)
                     : !value->block          ? of_unpinned(nest, value)
                     : value->op == HD_OP_PHI ? of_phi(nest, value)
                                              : of_operation(nest, value);
    hd_range range = hd_form_range(&found.form, &nest->box);
    bool fits = hd_range_within(range, hd_type_range(value->type)) &&
                hd_range_within(range, (hd_range){-largest, largest});
    return found.is_linear && fits ? found : (hd_index){0};
}
